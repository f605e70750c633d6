// What a peer, or a user's loop, can make grow.
#include <sys/socket.h>

#include <gmock/gmock.h>

#include "rpcenv/api/housekeeper.h"
#include "rpcenv/endpoints/peer_events.h"
#include "tests/support/probe.h"
#include "tests/support/proxy.h"
#include "tests/support/wire.h"

namespace test {
namespace {

namespace frames = rpcenv::frames;
using boost::asio::use_future;

/// A dead-letter callback that waits at a gate.
struct SlowCallback {
  void serve(RpcEnv& env) {
    env.on_dead_letter([this](const rpcenv::DeadLetter& letter) {
      gate.pass();
      values.push(letter.message.as<Number>()->getValue());
    });
  }

  Gate gate;
  Queue<std::int64_t> values;
};

TEST(Bounds, DeadLettersKeepTheirOutboxChargeAndNoneIsDiscarded) {
  SlowCallback callback;
  RpcEnv env({.max_outbox_size = mib});
  callback.serve(env);
  RpcEnv gone({.client_mode = true});
  Probe probe(gone);
  const RpcEndpointRef ref = pass_to(env, probe.start());
  int sent = 0;
  while (sent < 1000 && ref.try_send(number(sent, 100'000))) ++sent;
  EXPECT_LE(sent, 11);

  // Another peer's endpoint of that name is not affected. This one's is, even once it has connected.
  Pair pair;
  EXPECT_TRUE(pass_to(env, pair.local).try_send(number(0, 100'000)));
  gone.ping(*env.address());
  auto waiting = ref.send(number(-1, mib), use_future);
  EXPECT_EQ(waiting.wait_for(0s), std::future_status::timeout);
  callback.gate.open();
  EXPECT_EQ(callback.values.next(sent).back(), sent - 1);
  EXPECT_EQ(probe->numbers.next(), -1);
}

TEST(Bounds, NamesThatAreNotRegisteredShareOneBudget) {
  SlowCallback callback;
  Pair pair({.max_inbox_size = 4 * mib});
  callback.serve(pair.server);
  const RpcEndpointRef ref = pair.look_up();
  for (int i = 0; i < 30; ++i) {
    const RpcEndpointRef own = Probe(pair.server).start("gone " + std::to_string(i));
    pass_to(pair.client, own).send(number(i, mib));
  }
  ASSERT_TRUE(eventually([&] { return pair.client.stats().peers.at(0).endpoints_short_of_credit == 27; }));
  EXPECT_EQ(ref.ask_sync(number(1, 8 * mib))->getValue(), 1);
  EXPECT_EQ(pair.server.stats().dead_letters.at(ErrorCode::not_found), 3);
  callback.gate.open();
  EXPECT_EQ(callback.values.next(30).size(), 30);
}

TEST(Bounds, ABlockedEndpointMissesOnlyPeersThatCameAndWentWithoutAWord) {
  constexpr std::size_t limit = rpcenv::detail::PeerEvents::limit;
  Pair pair;
  Probe witness(pair.server, Kind::isolated_thread_safe);
  witness.start("witness");
  pair.local.send(bytes("block"));
  const auto visit = [&](std::string_view name, const std::string& words = "") {
    frames::Hello hello = mock_hello();
    hello.name = name;
    MockPeer(pair.port(), hello).socket().write(words + bytes_of({frames::Close{rpcenv::CloseReason::shutdown, ""}}));
    while (!witness->events.next().starts_with("disconnected")) continue;
  };
  for (std::size_t i = 0; i < limit; ++i) visit("silent");
  visit("speaker", request_bytes("probe", 0, capnp::typeId<Number>(), bytes_of(*number(1).body())));
  pair.look_up();
  pair.probe->gate.open();

  Strings events;
  while (events.empty() || events.back() != "connected client") events.push_back(pair.probe->events.next());
  std::erase_if(events, [](const std::string& event) { return event.starts_with("network error"); });
  EXPECT_LE(events.size(), limit + 5);
  for (std::size_t i = 0; i < events.size(); ++i)
    ASSERT_TRUE(events[i].starts_with(i % 2 == 0 ? "connected" : "disconnected"));
  EXPECT_EQ(events.at(events.size() - 3), "connected speaker");
}

TEST(Bounds, APeersWaitingLookUpsAndWatchesHaveALimit) {
  Pair pair({.max_watches = 10});
  const auto wait_for = [&](const std::string& name) {
    return pair.client.setup_endpoint_ref({*pair.server.address(), name}, AskOptions().wait_for_peer(), use_future);
  };
  std::vector<std::future<RpcEndpointRef>> look_ups(10);
  for (auto& look_up : look_ups) look_up = wait_for("late");
  EXPECT_TRUE(fails([&] { wait_for("never").get(); }, ErrorCode::overloaded, {"spark.rpc.maxWatches"}));
  Probe late(pair.server);
  late.start("late");
  const RpcEndpointRef ref = look_ups.back().get();

  Queue<ErrorCode> ends;
  Probe watcher(pair.client);
  watcher.start();
  for (int i = 0; i < 11; ++i) watcher.endpoint->watch(ref, [&](const RpcError& why) { ends.push(why.code()); });
  EXPECT_TRUE(has_all(watcher->life.next(2).back(), {"tried again", "spark.rpc.maxWatches"}));
  late.endpoint->stop();
  EXPECT_THAT(ends.next(11), testing::Each(ErrorCode::endpoint_stopped));
}

TEST(Bounds, RefusalsThatAPeerDoesNotReadStopItsCredit) {
  Pair pair({.max_replies_size = mib, .send_buffer = 16384});
  const MockPeer deaf(pair.port());
  const int buffer = 65536;  // Or else the kernel may take many megabytes on its behalf.
  ASSERT_EQ(::setsockopt(deaf.socket().descriptor(), SOL_SOCKET, SO_RCVBUF, &buffer, sizeof buffer), 0);
  const std::string body = bytes_of(*number(1).body());
  // It spends credit that it has not read, so it breaks the protocol as soon as none is given.
  // Writes go on succeeding while the closed connection lingers, so the statistics must tell.
  const auto disconnects = [&] { return pair.server.stats().last_disconnects; };
  rpcenv::CallId call = 0;
  while (call < 20'000 && disconnects().empty()) {
    for (int i = 0; i < 500; ++i) deaf.socket().write(request_bytes("nobody", ++call, 1, body));
    ASSERT_TRUE(eventually([&] {
      const auto peers = pair.server.stats().peers;
      return !disconnects().empty() ||
             (!peers.empty() && peers[0].bytes_received > call * request_bytes("nobody", call, 1, body).size());
    }));
  }
  EXPECT_GT(call, 4000);
  ASSERT_EQ(disconnects().size(), 1);
  EXPECT_THAT(disconnects()[0].why, testing::HasSubstr("credit"));
}

TEST(Bounds, MemoryIsGivenBackOnceABurstHasEnded) {
  Queue<int> trims;
  rpcenv::detail::Housekeeper housekeeper(*rpcenv::detail::make_real_platform());
  housekeeper.start({[&] { trims.push(1); }, [] {}});
  std::vector<Message<Number>> burst(400'000);
  for (auto& message : burst) message = number(1);
  burst.clear();
  EXPECT_EQ(trims.next(), 1);
  housekeeper.begin_shutdown();
}

TEST(Bounds, ManyAsksThatExpireTogetherAreEachDecidedAndLateRepliesFindNoOtherAsk) {
  Pair pair;
  const RpcEndpointRef ref = pair.look_up();
  ref.send(bytes("block"));
  Queue<ErrorCode> codes;
  for (int i = 0; i < 20'000; ++i) {
    ref.ask(bytes("echo"), 200ms,
            [&](const std::exception_ptr& error, auto) { codes.push(RpcError::from(error).code()); });
  }
  EXPECT_THAT(codes.next(20'000), testing::Each(ErrorCode::timeout));
  auto last = begin_ask(ref, bytes("echo", "last"));
  pair.probe->gate.open();
  EXPECT_EQ(data_of(last.get().as<Bytes>()), "last");
  EXPECT_EQ(pair.client.stats().pending_asks, 0);
}

}  // namespace
}  // namespace test
