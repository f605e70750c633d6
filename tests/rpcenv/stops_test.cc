// Where the stop of an endpoint, or the end of a connection, meets other work.
#include <set>

#include <gmock/gmock.h>

#include "tests/support/folder.h"
#include "tests/support/probe.h"
#include "tests/support/proxy.h"

namespace test {
namespace {

using boost::asio::use_future;

TEST(Stops, ABacklogBlocksNeitherTheRefusalsForItsNameNorItsSuccessor) {
  for (const bool is_local : {false, true}) {
    Pair pair;
    pair.server.on_dead_letter([](const auto& /*letter*/) {});
    Probe old(pair.server, Kind::isolated_thread_safe);
    const RpcEndpointRef ref = pass_to(is_local ? pair.server : pair.client, old.start("name"));
    ref.send(bytes("block"));
    for (int i = 0; i < 40; ++i) ref.send(number(i, mib));
    ASSERT_TRUE(eventually([&] { return pair.server.stats().endpoints.at(0).queued_messages >= 31; }));
    old.endpoint->stop();
    EXPECT_TRUE(fails([&] { ref.ask_sync(number(1), patience / 2); }, ErrorCode::not_found));
    Probe successor(pair.server);
    const RpcEndpointRef own = successor.start("name");
    RpcEnv other;
    for (const RpcEndpointRef& way : {ref, pass_to(other, own)})
      EXPECT_EQ(way.ask_sync(number(2, 30 * mib), patience / 2)->getValue(), 2);
    EXPECT_EQ(old->gate.waiting(), 1);
  }
}

TEST(Stops, ALookUpThatWaitsGetsTheSuccessorOfAStoppingEndpoint) {
  Pair pair;
  pair.local.send(bytes("block"));
  auto stopped = pair.server.stop(pair.local, use_future);
  auto found =
      pair.client.setup_endpoint_ref({*pair.server.address(), "probe"}, AskOptions().wait_for_peer(), use_future);
  pair.client.ping(*pair.server.address());
  pair.probe->gate.open();
  stopped.get();
  pair.client.ping(*pair.server.address());
  EXPECT_EQ(found.wait_for(0s), std::future_status::timeout);
  Probe successor(pair.server);
  successor.start();
  EXPECT_EQ(ask_text(found.get(), "echo", "new"), "new");
}

TEST(Stops, EndAnEndpointsCallsThroughTheRefsOfAnotherEnv) {
  Pair pair;
  RpcEnv home({.shutdown_timeout = 50ms});
  Queue<ErrorCode> codes;
  Probe asker(home);
  Probe blocker(home);
  asker.on_send("go", [&](const auto& /*message*/, const auto& /*sender*/) {
    pair.local.ask(bytes("keep"), std::chrono::hours::max(),
                   [&](const std::exception_ptr& error, auto) { codes.push(RpcError::from(error).code()); });
  });
  blocker.on_send("go", [&](const auto& /*message*/, const auto& /*sender*/) {
    const RpcEndpointRef itself = pair.client.setup_endpoint_ref(*home.address(), "blocker");
    for (const RpcEndpointRef& ref : {itself, pair.local})
      codes.push(error_of([&] { ask_text(ref, "keep", "", 1h); }).code());
  });
  asker.start("asker").send(bytes("go"));
  blocker.start("blocker").send(bytes("go"));
  EXPECT_EQ(codes.next(), ErrorCode::would_deadlock);
  const std::vector<Call> kept = pair.probe->kept.next(2);
  asker.endpoint->stop();
  EXPECT_EQ(codes.next(), ErrorCode::cancelled);
  home.shutdown();
  EXPECT_EQ(codes.next(), ErrorCode::env_stopped);
}

TEST(Ends, ADisconnectIsReportedAsOneWhenTheRedialOvertakesIt) {
  // Whichever side has the higher id, which is a matter of chance.
  for (int round = 0; round < 10; ++round) {
    Pair pair;
    Queue<RpcError> reasons;
    Probe witness(pair.server);
    witness->on_disconnected = [&](const RpcError& why) { reasons.push(why); };
    witness.start("witness");
    Proxy proxy(pair.port());
    pair.client.ping(proxy.address());
    proxy.stall(Proxy::to_server);
    pair.client.disconnect(pair.server.self(), "on purpose");
    pair.look_up();
    EXPECT_TRUE(is_error(reasons.next(), ErrorCode::disconnected, {"on purpose"}));
  }
}

TEST(Ends, EverySendOfAFlushThatIsCutShortArrivesOrIsADeadLetter) {
  for (const std::string secret : {"", "a secret for the tests"}) {
    std::vector<std::int64_t> dead;
    Pair pair({.secret = secret}, {.shutdown_timeout = 100ms, .send_buffer = 16384, .secret = secret});
    pair.client.on_dead_letter(
        [&](const rpcenv::DeadLetter& letter) { dead.push_back(letter.message.as<Number>()->getValue()); });
    Proxy proxy(pair.port());
    const RpcEndpointRef ref = pair.client.setup_endpoint_ref(proxy.address(), "probe");
    proxy.stall(Proxy::to_server);
    constexpr std::int64_t count = 1000;
    for (int i = 0; i < count; ++i) ref.send(number(i, i % 10 == 0 ? 10'000 : 500));
    pair.client.shutdown();
    pair.client.await_termination();
    // The server's answers would reset the connection, with what is still in the socket.
    proxy.stall(Proxy::to_client);
    proxy.stall(Proxy::to_server, false);
    while (!pair.probe->events.next().starts_with("disconnected")) continue;
    std::vector<std::int64_t> all = pair.probe->numbers.rest();
    all.insert(all.end(), dead.begin(), dead.end());
    EXPECT_EQ(all.size(), count);
    EXPECT_EQ(std::set(all.begin(), all.end()).size(), count);
  }
}

TEST(Addresses, OneThatLedToTheEnvItselfMayLaterLeadElsewhere) {
  RpcEnv first({.name = "first"});
  const RpcEnv second({.name = "second"});
  Proxy balancer(first.address()->port());
  EXPECT_EQ(first.ping(balancer.address()).peer, first.self());
  balancer.point_to(second.address()->port());
  EXPECT_EQ(first.ping(balancer.address()).peer, second.self());
}

TEST(Downloads, TimeOutOnlyWhenNoByteComes) {
  const Folder folder;
  Pair pair;
  pair.server.file_server().add_file(folder.write("file", patterned_bytes(4 * mib)));
  Proxy proxy(pair.port());
  pair.client.ping(proxy.address());
  // A piece then takes longer than the timeout.
  proxy.throttle(Proxy::to_client, 50ms);
  rpcenv::FileChannel channel = pair.client.open_channel(proxy.address().to_spark_url() + "/files/file", 1s);
  std::vector<std::byte> buffer(mib);
  for (std::size_t size = 0; size < mib / 2;) size += channel.read(buffer);
  proxy.stall(Proxy::to_client);
  EXPECT_TRUE(fails(
      [&] {
        while (channel.read(buffer) > 0) continue;
      },
      ErrorCode::timeout, {"1s"}));
}

}  // namespace
}  // namespace test
