// Replies to an asker that reads slowly.
#include <atomic>
#include <list>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <gmock/gmock.h>

#include "tests/support/probe.h"
#include "tests/support/proxy.h"
#include "tests/support/wire.h"

namespace test {
namespace {

namespace frames = rpcenv::frames;
using boost::asio::use_future;
using testing::ElementsAre;
using Asks = std::vector<std::future<rpcenv::AnyMessage>>;

Message<Bytes> block_of(std::size_t size) { return bytes("", std::string(size, 'x')); }

bool is_ready(const auto& future) { return future.wait_for(0s) == std::future_status::ready; }

/// An endpoint "blocks" that answers "get" with as many bytes as it is asked for, behind a link that can be stalled.
struct SlowReader {
  explicit SlowReader(std::size_t limit, Kind kind = Kind::thread_safe, std::chrono::milliseconds stop_timeout = 5s)
      : pair({.shutdown_timeout = stop_timeout, .max_replies_size = limit, .send_buffer = 131072}),
        blocks(pair.server, kind) {
    blocks.on_ask("get", [this](const auto& request, const Call& call) {
      call.reply(block_of(std::stoul(std::string(data_of(request)))));
      ++started;
    });
    blocks->on_disconnected = [this](const RpcError& /*why*/) { started_at_disconnect.push(started); };
    own = blocks.start("blocks");
    ref = pair.client.setup_endpoint_ref(proxy.address(), "blocks");
    other = pair.client.setup_endpoint_ref(proxy.address(), "probe");
    proxy.stall(Proxy::to_client);
  }

  Asks get(std::size_t count, std::size_t size) const {
    Asks asks(count);
    for (auto& ask : asks) ask = begin_ask(ref, bytes("get", std::to_string(size)));
    return asks;
  }

  /// Until all that was sent so far has reached the server, and "blocks" has run what it may.
  void settle() {
    other.send(number(0));
    pair.probe->numbers.next();
    ask_text(own, "echo");
  }

  std::size_t unsent() const { return pair.server.stats().peers.at(0).unsent_reply_bytes; }
  void resume() { proxy.stall(Proxy::to_client, false); }

  std::atomic<int> started = 0;
  Queue<int> started_at_disconnect;
  Pair pair;
  Probe blocks;
  Proxy proxy{pair.port()};
  RpcEndpointRef own;
  RpcEndpointRef ref;
  RpcEndpointRef other;
};

TEST(Replies, ManyLargeOnesAreAllDeliveredAtTheDefaultLimits) {
  const Message<Bytes> block = block_of(20 * mib);
  for (const Kind kind : {Kind::thread_safe, Kind::plain}) {
    Pair pair;
    Probe blocks(pair.server, kind);
    blocks.on_ask("get", [&](const auto& /*request*/, const Call& call) { call.reply(block); });
    const RpcEndpointRef ref = pass_to(pair.client, blocks.start("blocks"));
    Queue<std::size_t> sizes;
    for (int i = 0; i < 40; ++i) {
      ref.ask(bytes("get"),
              [&](const std::exception_ptr& /*error*/, const Message<Bytes>& reply) { sizes.push(reply.size()); });
    }
    EXPECT_THAT(sizes.next(40), testing::Each(block.size()));
  }
}

TEST(Replies, OnePastTheLimitNeitherFailsNorDelaysThoseOfOtherEndpoints) {
  SlowReader reader(64 * mib);
  auto before = begin_ask(reader.other, bytes("echo"));
  Asks large = reader.get(1, 100 * mib);
  reader.settle();
  reader.proxy.throttle(Proxy::to_client, 1ms);
  reader.resume();
  before.get();
  EXPECT_EQ(reader.other.ask_sync(number(1, 100'000))->getValue(), 1);
  EXPECT_EQ(reader.pair.client.ping(reader.proxy.address()).peer.name(), "server");
  EXPECT_FALSE(is_ready(large[0]));
  reader.proxy.throttle(Proxy::to_client, {});
  EXPECT_GT(large[0].get().size(), 100 * mib);
}

TEST(Replies, PastTheLimitHoldOnlyThatPeersAsksThereAndKeepItsOrder) {
  for (const std::size_t size : {std::size_t{60'000}, mib}) {
    for (const Kind kind : {Kind::thread_safe, Kind::isolated}) {
      SlowReader reader(2 * mib, kind);
      Asks asks = reader.get(40 * mib / size, size);
      reader.ref.send(number(1));
      reader.settle();
      EXPECT_LT(reader.started * size, 20 * mib);
      EXPECT_LE(reader.unsent(), 6 * mib);
      RpcEnv another({.client_mode = true});
      EXPECT_EQ(ask_text(pass_to(another, reader.own), "echo", "served"), "served");
      EXPECT_THAT(reader.blocks->numbers.rest(), ElementsAre());
      reader.resume();
      for (auto& ask : asks) EXPECT_GT(ask.get().size(), size);
      EXPECT_EQ(reader.blocks->numbers.next(), 1);
    }
  }
}

TEST(Replies, AHeldPeerGetsNoLoanAndItsDisconnectFollowsItsMessages) {
  SlowReader reader(mib);
  const Asks asks = reader.get(30, mib);
  reader.ref.send(number(1));
  reader.settle();
  reader.ref.send(number(2, 8 * mib));
  reader.settle();
  EXPECT_EQ(reader.pair.server.stats().endpoints.at(0).lent_bytes, 0);
  reader.pair.client.on_dead_letter([](const auto& /*letter*/) {});
  reader.proxy.cut();
  EXPECT_LT(reader.started_at_disconnect.next(), 30);
  EXPECT_THAT(reader.blocks->numbers.rest(), ElementsAre(1));
}

TEST(Replies, ThatWaitForRoomAreNeverDroppedAndTheOthersOnlyFarPastTheLimit) {
  for (const bool waits : {true, false}) {
    SlowReader reader(mib);
    Asks asks(40);
    for (auto& ask : asks) ask = begin_ask(reader.ref, bytes("keep"));
    reader.settle();  // A reply is never dropped while its handler has yet to return.
    std::vector<std::future<void>> queued;
    for (const Call& call : reader.blocks->kept.next(asks.size())) {
      waits ? queued.push_back(call.reply(block_of(mib), use_future)) : call.reply(block_of(mib));
    }
    EXPECT_LE(reader.unsent(), (waits ? 3 : 10) * mib);
    EXPECT_TRUE(!waits || !is_ready(queued.back()));
    reader.resume();
    for (auto& reply : queued) reply.get();
    for (auto& ask : std::span(asks).first(waits ? asks.size() : 8)) EXPECT_GT(ask.get().size(), mib);
    if (waits) continue;
    const RpcError refusal = failure_of(asks.back());
    EXPECT_TRUE(is_error(refusal, ErrorCode::overloaded, {"8 times", "spark.rpc.replies.maxSize"}));
    EXPECT_EQ(refusal.ran(), Ran::yes);
  }
}

TEST(Replies, AStopThatGivesUpRefusesHeldAsksAndSendsThoseThatWaitForRoom) {
  SlowReader reader(mib, Kind::thread_safe, 50ms);
  auto kept = begin_ask(reader.ref, bytes("keep"));
  auto expiring = begin_ask(reader.ref, bytes("keep"), 2s);
  const std::vector<Call> calls = reader.blocks->kept.next(2);
  Asks asks = reader.get(1, 30 * mib);
  reader.settle();
  Asks held = reader.get(5, 8);
  auto queued = calls[0].reply(block_of(mib), use_future);
  EXPECT_TRUE(
      fails([&] { calls[1].reply(block_of(mib), use_future).get(); }, ErrorCode::cancelled, {"no longer waits"}));
  reader.settle();
  EXPECT_EQ(reader.started, 1);
  reader.pair.server.stop(reader.own, use_future).get();
  EXPECT_EQ(reader.started, 1);
  EXPECT_NO_THROW(queued.get());
  reader.resume();
  EXPECT_EQ(data_of(kept.get().as<Bytes>()).size(), mib);
  const RpcError refusal = failure_of(held.back());
  EXPECT_TRUE(is_error(refusal, ErrorCode::endpoint_stopped, {"unread"}));
  EXPECT_EQ(refusal.ran(), Ran::no);
}

TEST(Replies, WithATokenWorkLocallyAndReportOneThatIsTooLarge) {
  Pair pair({.max_message_size_mib = 1});
  for (const RpcEndpointRef& ref : {pair.local, pair.look_up()}) {
    auto ask = begin_ask(ref, bytes("keep"));
    pair.probe->kept.next().reply(bytes("", "fits"), use_future).get();
    EXPECT_EQ(data_of(ask.get().as<Bytes>()), "fits");
    ask = begin_ask(ref, bytes("keep"));
    EXPECT_TRUE(fails([&] { pair.probe->kept.next().reply(block_of(mib), use_future).get(); }, ErrorCode::too_large));
    EXPECT_TRUE(is_error(failure_of(ask), ErrorCode::too_large));
  }
}

TEST(Replies, WhoseAskHasEndedAreNotSent) {
  for (const std::size_t size : {std::size_t{60'000}, 30 * mib}) {
    SlowReader reader(64 * mib);
    std::list<boost::asio::cancellation_signal> signals(60 * mib / size);
    for (auto& signal : signals) {
      reader.ref.ask(bytes("get", std::to_string(size)), bind_cancellation_slot(signal.slot(), [](auto, auto) {}));
    }
    ASSERT_TRUE(eventually([&] { return reader.started == static_cast<int>(signals.size()); }));
    for (auto& signal : signals) signal.emit(boost::asio::cancellation_type::terminal);
    reader.settle();
    reader.resume();
    EXPECT_GT(reader.get(1, 70'000)[0].get().size(), 70'000);
    EXPECT_LT(reader.pair.client.stats().bytes_received, 20 * mib);
  }
}

TEST(Replies, SmallOnesTakeTurnsByEndpointButComeBeforeALaterSendWatchOrClose) {
  enum Follower : std::uint8_t { send, watch, close };
  for (const Follower follower : {send, watch, close}) {
    SlowReader reader(64 * mib);
    Probe asker(reader.pair.client);
    int answered = 0;
    Queue<int> seen;
    asker.on_send("go", [&](const auto& /*message*/, const auto& /*sender*/) {
      for (int i = 0; i < 500; ++i) {
        reader.ref.ask(bytes("get", "60000"),
                       [&](const std::exception_ptr& error, auto) { answered += error ? 0 : 1; });
      }
    });
    asker.on_send("note", [&](const auto& /*message*/, const auto& /*sender*/) { seen.push(answered); });
    asker->on_disconnected = [&](const RpcError& /*why*/) { seen.push(answered); };
    const RpcEndpointRef own = asker.start("asker");
    if (follower == watch) asker.endpoint->watch(reader.ref, [&](const RpcError& /*why*/) { seen.push(answered); });
    own.send(bytes("go"));
    ASSERT_TRUE(eventually([&] { return reader.started == 500; }));

    reader.other.ask(bytes("echo"), [&](auto, auto) { own.send(bytes("note")); });
    reader.settle();
    if (follower == send) pass_to(reader.pair.server, own).send(bytes("note"));
    if (follower == watch) reader.pair.server.stop(reader.own, use_future).get();
    if (follower == close) reader.pair.server.disconnect(reader.pair.client.self(), "enough");
    reader.proxy.throttle(Proxy::to_client, 100us);
    reader.resume();
    EXPECT_LT(seen.next(), 500) << follower;
    EXPECT_EQ(seen.next(), 500) << follower;
  }
}

TEST(Replies, OfAnySizePassToAndFromAClientWithNoFeatures) {
  Pair pair;
  frames::Hello hello = mock_hello();
  hello.features = 0;
  MockPeer peer(pair.port(), hello);
  const Message<Bytes> block = block_of(2 * mib);
  const std::string large = bytes_of(*block.body());
  peer.socket().write(request_bytes("probe", 1, capnp::typeId<Bytes>(), bytes_of(*bytes("keep").body())));
  pair.probe->kept.next().reply(block);
  EXPECT_EQ(peer.expect<frames::Reply>().call, 1);
  EXPECT_TRUE(bytes_of(*peer.body(0)) == large);

  const RpcEndpointRef client = pair.server.ref(rpcenv::make_message<Introduce>([](Introduce::Builder introduce) {
                                                  introduce.initRef().setName("client");
                                                  introduce.getRef().setPeer(mock_hello().id);
                                                })->getRef());
  auto ask = begin_ask(client, bytes("get"), rpcenv::AskOptions().header("user", "ada"));
  const rpcenv::CallId call = peer.expect<frames::Request>().call;
  peer.send({frames::Reply{call, capnp::typeId<Bytes>(), large.size()}, mib}, large.substr(0, mib));
  peer.send({frames::Fragment{}, large.size() - mib}, large.substr(mib));
  EXPECT_TRUE(bytes_of(*ask.get().body()) == large);
}

}  // namespace
}  // namespace test
