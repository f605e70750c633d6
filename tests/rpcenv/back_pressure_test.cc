#include <list>

#include <gmock/gmock.h>

#include "tests/support/probe.h"
#include "tests/support/proxy.h"

namespace test {
namespace {

using testing::ElementsAre;

constexpr std::size_t window = mib / 4;

// Sends until the endpoint's inbox and the outbox are both full, and returns how many messages that took.
int fill(const RpcEndpointRef& ref, RpcEnv& host, std::size_t padding, std::size_t full_senders = 1) {
  int sent = 0;
  const auto is_full = [&] {
    const bool inbox_is_full = host.stats().endpoints.back().waiting_senders == full_senders;
    while (sent < 1'000'000 && ref.try_send(number(sent, padding))) ++sent;
    return inbox_is_full;
  };
  EXPECT_TRUE(eventually(is_full));
  return sent;
}

TEST(BackPressure, FloodsFromManyPeersAndFromWithinStayInTheBoundAndLoseNothing) {
  for (const std::size_t padding : {std::size_t{64}, mib}) {
    const RpcConf conf{.max_inbox_size = 2 * mib, .max_outbox_size = 2 * mib};
    Pair pair(conf);
    Probe other(pair.server, Kind::isolated_thread_safe);
    const RpcEndpointRef bystander = other.start("another");
    pair.local.send(bytes("block"));
    std::list<RpcEnv> peers;
    int sent = fill(pair.local, pair.server, padding);
    while (peers.size() < 4) {
      RpcEnv& peer = peers.emplace_back(conf);
      sent += fill(pass_to(peer, pair.local), pair.server, padding, 1 + peers.size());
      EXPECT_EQ(ask_text(pass_to(peer, bystander), "echo", "x"), "x");
      EXPECT_LE(peer.stats().peers.at(0).outbox_bytes, conf.max_outbox_size);
    }
    EXPECT_LE(sent * (number(0, padding).size() + 128), conf.max_inbox_size + 5 * (window + conf.max_outbox_size));
    pair.probe->gate.open();
    EXPECT_EQ(pair.probe->numbers.next(sent).size(), sent);
  }
}

TEST(BackPressure, FullOutboxRefusesSendAndMakesTheOthersWaitInLine) {
  Pair pair({.max_inbox_size = mib}, {.max_outbox_size = mib});
  const RpcEndpointRef ref = pair.look_up();
  ref.send(bytes("block"));
  const int sent = fill(ref, pair.server, 10'000);
  auto waiting = ref.send(number(sent, mib), boost::asio::use_future);
  EXPECT_TRUE(fails([&] { ref.send(number(-1)); }, ErrorCode::overloaded,
                    {"this env's outbox", "spark.rpc.outbox.maxSize", "'probe'"}));
  EXPECT_TRUE(fails([&] { ref.send_sync(number(-2), 20ms); }, ErrorCode::timeout, {"outbox"}));
  auto asked = begin_ask(ref, number(0));
  EXPECT_EQ(waiting.wait_for(0s), std::future_status::timeout);
  EXPECT_EQ(pair.client.stats().peers.at(0).endpoints_short_of_credit, 1);

  pair.probe->gate.open();
  waiting.get();
  asked.get();
  const std::vector<std::int64_t> numbers = pair.probe->numbers.rest();
  ASSERT_EQ(numbers.size(), sent + 1);
  EXPECT_TRUE(std::ranges::is_sorted(numbers));
}

TEST(BackPressure, OutboxIsBoundedBeforeItConnects) {
  Pair pair({}, {.max_outbox_size = mib});
  Proxy proxy(pair.port());
  const RpcEndpointRef ref = pair.client.setup_endpoint_ref(proxy.address(), "probe");
  proxy.cut();
  ASSERT_TRUE(eventually([&] { return pair.client.stats().peers.empty(); }));
  proxy.stall(Proxy::to_client);
  int sent = 0;
  while (sent < 100 && ref.try_send(number(sent, 100'000))) ++sent;
  EXPECT_EQ(sent, 10);
  proxy.stall(Proxy::to_client, false);
  EXPECT_EQ(pair.probe->numbers.next(10).back(), 9);
}

TEST(BackPressure, WaitingSendPushesAnyAmountThroughSmallLimits) {
  Pair pair({.max_inbox_size = 4 * mib}, {.max_outbox_size = 4 * mib});
  const RpcEndpointRef ref = pair.look_up();
  const Message<Number> piece = number(1, mib);
  for (int i = 0; i < 256; ++i) ref.send_sync(piece);
  ref.send_sync(number(2, 20 * mib));
  EXPECT_EQ(pair.probe->numbers.next(257).back(), 2);
}

TEST(BackPressure, LoanThatIsNotUsedGoesToWhoeverNeedsIt) {
  Pair pair({.max_inbox_size = mib});
  const RpcEndpointRef ref = pair.look_up();
  for (int i = 0; i < 5; ++i) {
    EXPECT_EQ(ref.ask_sync(number(i, 2 * mib), patience)->getValue(), i);
    EXPECT_EQ(pair.local.ask_sync(number(i, 2 * mib), patience)->getValue(), i);
  }
}

TEST(BackPressure, PeersThatFillEachOtherWithHandlersThatAskBackKeepMoving) {
  const RpcConf conf{.max_inbox_size = 1024, .max_outbox_size = mib, .dispatcher_threads = 3};
  std::array<Pair, 2> sides{Pair(conf), Pair(conf)};
  std::array<Probe, 2> relays{Probe(sides[0].server), Probe(sides[1].server)};
  std::array<RpcEndpointRef, 2> far_relays;
  for (std::size_t i = 0; i < 2; ++i) {
    relays.at(i).on_send("relay",
                         [&, i, back = pass_to(sides.at(i).server, sides.at(1 - i).local)](const auto&, const auto&) {
                           relays.at(i)->numbers.push(back.ask_sync(number(1))->getValue());
                         });
    far_relays.at(i) = pass_to(sides.at(1 - i).server, relays.at(i).start("relay"));
  }
  const Message<Bytes> message = bytes("relay", std::string(50'000, 'x'));
  for (int i = 0; i < 400; ++i) far_relays.at(i % 2).send_sync(message);
  for (Probe& relay : relays) {
    EXPECT_THAT(relay->numbers.next(200), testing::Each(1));
    EXPECT_THAT(relay->events.rest(), ElementsAre("connected server"));
  }
}

TEST(BackPressure, AsksBehindAStalledSocketFailOnTimeAndAreNotSentLater) {
  Pair pair({}, {.send_buffer = 16384});
  Proxy proxy(pair.port());
  const RpcEndpointRef ref = pair.client.setup_endpoint_ref(proxy.address(), "probe");
  proxy.stall(Proxy::to_server);
  std::vector<std::future<rpcenv::AnyMessage>> asks(100);
  for (auto& ask : asks) ask = begin_ask(ref, bytes("keep", std::string(100'000, 'x')), 200ms);
  std::size_t written = 0;
  for (auto& ask : asks) {
    const RpcError error = failure_of(ask);
    EXPECT_EQ(error.code(), ErrorCode::timeout);
    written += error.ran() == Ran::maybe ? 1 : 0;
  }
  EXPECT_LT(written, 10);
  EXPECT_EQ(pair.client.stats().peers.at(0).outbox_bytes, 0);
  proxy.stall(Proxy::to_server, false);
  ask_text(ref, "echo");
  EXPECT_LE(pair.probe->kept.rest().size(), written);
}

TEST(BackPressure, SmallMessagesAndRepliesPassLargeOnes) {
  Pair pair({.send_buffer = 65536}, {.send_buffer = 65536});
  Probe heartbeat(pair.server);
  heartbeat.start("heartbeat");
  Proxy proxy(pair.port());
  const RpcEndpointRef bulk = pair.client.setup_endpoint_ref(proxy.address(), "probe");
  const RpcEndpointRef small = pair.client.setup_endpoint_ref(proxy.address(), "heartbeat");
  auto large_reply = begin_ask(bulk, bytes("keep"));
  const Call call = pair.probe->kept.next();
  for (const auto direction : {Proxy::to_server, Proxy::to_client}) proxy.throttle(direction, 1ms);
  bulk.send(number(1, 60 * mib));
  call.reply(std::string(60 * mib, 'x'));
  for (int i = 0; i < 3; ++i) ask_text(small, "echo");
  EXPECT_THAT(pair.probe->numbers.rest(), ElementsAre());
  EXPECT_EQ(large_reply.wait_for(0s), std::future_status::timeout);
  for (const auto direction : {Proxy::to_server, Proxy::to_client}) proxy.throttle(direction, {});
  EXPECT_EQ(pair.probe->numbers.next(), 1);
  EXPECT_EQ(data_of(large_reply.get().as<Bytes>()).size(), 60 * mib);
}

TEST(BackPressure, StopRefusesWhatWaitsForTheInbox) {
  Pair pair({.max_inbox_size = 1024}, {.max_outbox_size = mib});
  pair.server.on_dead_letter([](const rpcenv::DeadLetter&) {});
  const RpcEndpointRef ref = pair.look_up();
  ref.send(bytes("block"));
  const int sent = fill(ref, pair.server, 100'000);
  auto last = begin_ask(ref, number(1));
  pair.probe.endpoint->stop();
  pair.probe->gate.open();
  EXPECT_TRUE(is_error(failure_of(last), ErrorCode::not_found));
  EXPECT_EQ(pair.probe->life.next(2).back(), "stop");
  EXPECT_EQ(pair.probe->numbers.rest().size() + pair.server.stats().dead_letters.at(ErrorCode::not_found), sent);
}

TEST(BackPressure, LostPeerKeepsItsSeatUntilItsMessagesLeave) {
  Pair pair({.max_peers = 1});
  pair.look_up().send(bytes("block"));
  ASSERT_TRUE(pair.probe->gate.is_reached_by(1));
  pair.client.shutdown();
  pair.client.await_termination();
  RpcEnv next({.client_mode = true});
  EXPECT_TRUE(fails([&] { next.ping(*pair.server.address()); }, ErrorCode::overloaded, {"spark.rpc.maxPeers"}));
  pair.probe->gate.open();
  EXPECT_EQ(next.ping(*pair.server.address(), AskOptions().wait_for_peer()).peer, pair.server.self());
}

}  // namespace
}  // namespace test
