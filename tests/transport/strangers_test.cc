// What a real port meets: other programs, silence, other releases, and peers that break the rules.
#include <sys/socket.h>

#include <list>

#include <gmock/gmock.h>

#include "serialization/frames/failure.h"
#include "tests/support/descriptor_shortage.h"
#include "tests/support/log.h"
#include "tests/support/probe.h"
#include "tests/support/wire.h"

namespace test {
namespace {

namespace frames = rpcenv::frames;
using rpcenv::CloseReason;
using testing::ElementsAre;

std::string number_request(rpcenv::CallId call, std::size_t padding = 0) {
  return request_bytes("probe", call, capnp::typeId<Number>(), bytes_of(*number(7, padding).body()));
}

TEST(Strangers, AreClosedWithNoEventAndFewLogLines) {
  const LogCapture log;
  Pair pair;
  for (int i = 0; i < 100; ++i) {
    for (const std::string_view greeting : {"GET / HTTP/1.1\r\n\r\n", "SSH-2.0-OpenSSH\r\n", "\x16\x03\x01",
                                            "\x89RPCENV\n\xff\xff\xff\xff\xff\xff\xff\xff", ""}) {
      const Socket stranger(pair.port());
      stranger.write(greeting);
      if (greeting.empty()) stranger.shut(SHUT_WR);
      stranger.read_to_end();
    }
  }
  EXPECT_EQ(ask_text(pair.look_up(), "echo", "served"), "served");
  EXPECT_THAT(pair.probe->events.rest(), ElementsAre("connected client"));
  EXPECT_TRUE(has_all(log.text(), {"does not speak"}));
  EXPECT_LE(std::ranges::count(log.text(), '\n'), 70);
}

TEST(Strangers, SilentOnesTimeOutAndCannotLockAPeerOut) {
  Pair crowded({.max_handshakes = 8});
  std::list<Socket> crowd;
  while (crowd.size() < 50) crowd.emplace_back(crowded.port());
  EXPECT_EQ(ask_text(crowded.look_up(), "echo", "served"), "served");
  EXPECT_LT(crowd.front().read_to_end().size(), 1000);

  const Pair impatient({.connection_timeout = 50ms});
  EXPECT_TRUE(Socket(impatient.port()).read_to_end().starts_with(rpcenv::wire_magic));
}

TEST(Strangers, ReachNoEndpointAndSendLittleBeforeTheHandshakeEnds) {
  Pair pair;
  MockPeer eager(Socket(pair.port()), mock_hello());
  eager.socket().write(number_request(0));
  EXPECT_TRUE(has_all(eager.expect<frames::Close>().text, {"out of turn"}));
  MockPeer chatty(Socket(pair.port()), mock_hello());
  chatty.send({frames::Ping{}, 1U << 20U}, std::string(1U << 15U, 'x'));
  EXPECT_TRUE(has_all(chatty.expect<frames::Close>().text, {"handshake has over"}));
  ask_text(pair.local, "echo");
  EXPECT_TRUE(pair.probe->numbers.rest().empty() && pair.probe->events.rest().empty());
}

TEST(Strangers, AListenerShortOfDescriptorsServesItsPeersAndRecovers) {
  const LogCapture log;
  Pair pair;
  RpcEnv latecomer({.client_mode = true});
  const RpcEndpointRef ref = pair.look_up();
  ask_text(ref, "echo");
  const kj::AutoCloseFd knocker(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  std::optional<DescriptorShortage> shortage(std::in_place);
  connect_to_loopback(knocker, pair.port());
  EXPECT_TRUE(eventually([&] { return !log.text().empty(); }));
  EXPECT_EQ(ask_text(ref, "echo", "served"), "served");
  shortage.reset();
  EXPECT_EQ(latecomer.ping(*pair.server.address()).peer.name(), "server");
  EXPECT_TRUE(has_all(log.text(), {"cannot accept", "Too many open files"}));
}

TEST(OtherReleases, AnotherProtocolOrARequiredFeatureIsRefusedWithBothVersions) {
  const LogCapture log;
  Pair pair;
  frames::Hello future = mock_hello();
  future.protocol = 2;
  const std::initializer_list<std::string_view> versions = {"protocol 2 (rpcenv 9.9.9)", "protocol 1",
                                                            rpcenv::version()};
  MockPeer dialler(Socket(pair.port()), future);
  EXPECT_TRUE(has_all(dialler.expect<frames::Close>().text, versions));
  EXPECT_TRUE(eventually([&] { return has_all(log.text(), versions); }));

  const Port port;
  port.listen();
  auto found = pair.client.setup_endpoint_ref({port.address(), "x"}, boost::asio::use_future);
  const MockPeer acceptor(port.accept(), future);
  EXPECT_TRUE(fails([&] { found.get(); }, ErrorCode::refused, versions));

  frames::Hello demanding = mock_hello();
  demanding.required_features = std::uint64_t{1} << 63;
  MockPeer other(Socket(pair.port()), demanding);
  EXPECT_EQ(other.expect<frames::Close>().reason, CloseReason::refused);
}

TEST(OtherReleases, UnknownFeaturesFramesAndTypesAreTolerated) {
  Pair pair;
  frames::Hello hello = mock_hello();
  hello.features = ~std::uint64_t{0};
  MockPeer peer(pair.port(), hello);
  std::string unknown = bytes_of({frames::Ping{}, 16});
  unknown[20] = 99;  // The union's tag.
  peer.socket().write(unknown + std::string(16, 'x') + request_bytes("probe", 1, 0xabc, bytes_of(*number(0).body())) +
                      number_request(2));
  const frames::Reply first = peer.expect<frames::Reply>();
  EXPECT_TRUE(is_error(rpcenv::decode_failure(*peer.body(first.type)), ErrorCode::no_handler, {"abc"}));
  const frames::Reply second = peer.expect<frames::Reply>();
  EXPECT_EQ(second.call, 2);
  EXPECT_EQ(Message<Number::Reply>(peer.body(second.type))->getValue(), 7);
}

TEST(BrokenPeer, LosesItsConnectionWithAReasonAndNoOtherPeerNotices) {
  Pair pair;
  const RpcEndpointRef ref = pair.look_up();
  const auto begin = [](std::size_t size, std::size_t first) {
    return bytes_of({frames::Request{"probe", 0, 1, size, {}}, first});
  };
  const std::vector<std::pair<std::string, std::string_view>> offences = {
      {begin(300'000, 0), "no credit"},
      {begin(4'000'000'000, 0), "spark.rpc.message.maxSize"},
      {begin(64, 4'000'000'000), "claims"},
      {begin(64, 128), "more bytes than it said"},
      {begin(64, 0) + begin(64, 0), "inside another"},
      {begin(63, 0), "whole number of words"},
      {bytes_of({frames::Reply{1, 1, 4'000'000'000}}), "spark.rpc.message.maxSize"},
      {bytes_of({frames::Fragment{"probe"}, 8}), "no message"},
      {bytes_of({frames::Want{"probe", std::uint64_t{1} << 50U}}), "wants credit"},
      {bytes_of({frames::Want{"", 8}}), "name"},
      {bytes_of({frames::Return{"probe", 8}}), "not lent"},
      {bytes_of({frames::Return{"probe", ~std::uint64_t{0}}}), "not lent"},
      {bytes_of({frames::Credit{"probe", ~std::uint64_t{0}}}), "out of range"},
      {bytes_of({mock_hello()}), "out of turn"},
      {std::string(8, '\0') + std::string(64, '\xff'), "frame"},
  };
  EXPECT_EQ(pair.probe->events.next(), "connected client");
  for (const auto& [offence, cause] : offences) {
    MockPeer peer(pair.port());
    peer.socket().write(offence);
    const frames::Close close = peer.expect<frames::Close>();
    EXPECT_EQ(close.reason, CloseReason::protocol_error);
    EXPECT_TRUE(has_all(close.text, {cause}));
    EXPECT_THAT(pair.probe->events.next(3),
                ElementsAre("connected mock", "network error mock", "disconnected mock: peer_lost"));
    EXPECT_EQ(ask_text(ref, "echo", "served"), "served");
  }
}

TEST(BrokenPeer, CannotAnswerAnAskThatWentToAnother) {
  Pair pair;
  Probe near(pair.client);
  pair.look_up();
  auto reply = begin_ask(pass_to(pair.server, near.start()), bytes("keep"));
  const Call call = near->kept.next();
  MockPeer peer(pair.port());
  const std::string forged = bytes_of(*bytes("", "forged").body());
  peer.send({frames::Reply{std::uint64_t{1} << 32U, capnp::typeId<Bytes>(), forged.size()}, forged.size()}, forged);
  ASSERT_TRUE(eventually([&] { return pair.server.stats().late_replies == 1; }));
  call.reply("genuine");
  EXPECT_EQ(data_of(reply.get().as<Bytes>()), "genuine");
}

TEST(BrokenPeer, ThatSitsOnALoanLosesItThoughItPings) {
  Pair pair({.liveness_timeout = 1s, .max_inbox_size = 1 << 20});
  Queue<RpcError> reasons;
  Probe witness(pair.server);
  witness->on_disconnected = [&](const RpcError& why) { reasons.push(why); };
  witness.start("witness");
  MockPeer peer(pair.port());
  peer.send({frames::Want{"probe", 1 << 20}});
  EXPECT_EQ(peer.expect<frames::Credit>().bytes, 1 << 20);
  pair.local.send(number(1, 500'000));
  EXPECT_TRUE(eventually([&] {
    peer.send({frames::Ping{}});
    return !pair.probe->numbers.rest().empty();
  }));
  EXPECT_TRUE(is_error(reasons.next(), ErrorCode::peer_lost, {"held credit", "'probe'"}));
}

TEST(BrokenPeer, ThatNeverReadsOrFillsEndlessLanesIsClosed) {
  Pair pair({.max_lanes = 16, .send_buffer = 4096});
  MockPeer spreader(pair.port());
  for (int i = 0; i < 17; ++i) spreader.send({frames::Want{"lane " + std::to_string(i), 8}});
  EXPECT_TRUE(has_all(spreader.expect<frames::Close>().text, {"spark.rpc.maxLanes"}));

  const MockPeer deaf(pair.port(), mock_hello(1));
  std::string churn;
  for (int i = 0; i < 1000; ++i) churn += bytes_of({frames::Want{"probe", 8}}) + bytes_of({frames::Return{"probe", 8}});
  EXPECT_TRUE(eventually([&] { return !deaf.socket().write(churn); }));
}

TEST(Pings, ComeAtTheIntervalThatThePeerAskedForWithNoMessageLoop) {
  Pair pair({.liveness_timeout = 1h, .dispatcher_threads = 1});
  pair.local.send(bytes("block"));
  frames::Hello hello = mock_hello();
  hello.ping_interval = 20ms;
  MockPeer peer(Socket(pair.port()), hello);
  EXPECT_EQ(peer.expect<frames::Hello>().ping_interval, 20min);
  peer.join();
  for (int i = 0; i < 3; ++i) EXPECT_NO_THROW(peer.expect<frames::Ping>());
}

}  // namespace
}  // namespace test
