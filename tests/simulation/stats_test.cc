#include <cmath>

#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <gmock/gmock.h>

#include "tests/simulation/simulated.h"

namespace test {
namespace {

namespace asio = boost::asio;
using rpcenv::EndpointStatus;
using rpcenv::HandlerStats;
using testing::ElementsAre;
using testing::HasSubstr;

struct Figures : Simulated {
  RpcEndpointRef start() {
    server.setup_endpoint("metered", endpoint);
    return client.setup_endpoint_ref("spark://metered@server:7077");
  }
  /// As the client reads them from the wire.
  rpcenv::EnvStats fetch() { return client.stats(*server.address()); }
  rpcenv::EndpointStats own() { return fetch().endpoints.at(0); }
  asio::awaitable<void> sleep() { co_await server.sleep(3s, asio::use_awaitable); }

  const std::shared_ptr<rpcenv::RpcEndpoint> endpoint = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(server);
};

TEST_F(Figures, CoroutinesKeptContextsAndStreamsAreOpenUntilTheyEnd) {
  std::optional<Call> kept;
  endpoint->receive_and_reply("slow", [&](const auto& request, const Call& call) -> asio::awaitable<void> {
    co_await sleep();
    call.reply(request);
  });
  endpoint->receive_and_reply("keep", [&](const auto& /*request*/, const Call& call) { kept = call; });
  endpoint->receive("later", [&](const auto& /*message*/) { return sleep(); });
  endpoint->receive_stream("flow", [&](const auto& request, const auto& call) -> asio::awaitable<void> {
    co_await sleep();
    call.reply(request);
  });
  const RpcEndpointRef ref = start();
  const std::array asks{begin_ask(ref, bytes("slow")), begin_ask(ref, bytes("keep"))};
  ref.send(bytes("later"));
  const auto stream = ref.open_stream(bytes("flow"));
  cluster.run_for(2s);

  const rpcenv::EndpointStats during = own();
  EXPECT_TRUE(during.running.empty());
  Strings kinds;
  for (const HandlerStats& handler : during.handlers) {
    kinds.push_back(handler.handler.name + ' ' + handler.handler.kind());
    EXPECT_EQ(std::tuple(handler.calls, handler.open_calls, handler.answer_time.count()), std::tuple(1, 1, 0));
    EXPECT_EQ(handler.oldest_open.at(0).sender, client.self());
    EXPECT_EQ(std::chrono::round<std::chrono::seconds>(handler.oldest_open.at(0).age), 2s);
  }
  EXPECT_THAT(kinds, ElementsAre("Bytes(slow) ask", "Bytes(keep) ask", "Bytes(later) send", "Bytes(flow) stream"));
  EXPECT_THAT(to_prometheus(server.stats()),
              HasSubstr(R"x(rpcenv_handler_open_calls{endpoint="metered",handler="Bytes(flow)",kind="stream"} 1)x"));

  cluster.run_for(1s);
  kept->reply("done");
  cluster.run_for(1s);
  const rpcenv::EndpointStats after = own();
  EXPECT_LT(after.handler_time.sum, 1s);
  for (const HandlerStats& handler : after.handlers) {
    EXPECT_EQ(std::tuple(handler.open_calls, handler.failures, handler.answer_time.count()), std::tuple(0, 0, 1));
    EXPECT_EQ(std::chrono::round<std::chrono::seconds>(handler.answer_time.sum), 3s) << handler.handler.name;
  }
}

TEST_F(Figures, AllOpenCallsAreCountedAndTheOldestListed) {
  std::vector<std::future<rpcenv::AnyMessage>> asks;
  for (int i = 0; i < 25; ++i, cluster.run_for(1s)) asks.push_back(begin_ask(remote, bytes("keep")));
  const auto handlers = fetch().endpoints.at(0).handlers;
  const auto keep = std::ranges::find(handlers, "keep", [](const HandlerStats& one) { return one.handler.method; });
  ASSERT_NE(keep, handlers.end());
  EXPECT_EQ(keep->open_calls, 25);
  ASSERT_EQ(keep->oldest_open.size(), 10);
  EXPECT_EQ(std::chrono::round<std::chrono::seconds>(keep->oldest_open.front().age), 25s);
  EXPECT_EQ(std::chrono::round<std::chrono::seconds>(keep->oldest_open.back().age), 16s);
}

TEST_F(Figures, EachWayToFailCountsForItsHandler) {
  endpoint->receive_and_reply("ask", [](const Message<Bytes>& how, const Call& call) {
    if (how->getData().size() == 0) call.reply(how);
    if (how->getData().size() == 1) call.send_failure("no");
    if (how->getData().size() == 2) call.decline("no");
    if (how->getData().size() == 3) throw std::runtime_error("no");
  });
  endpoint->receive("send", [](const Message<Bytes>& how) {
    if (how->getData().size() == 1) throw std::runtime_error("no");
  });
  endpoint->receive("late", [&](const auto& /*message*/) -> asio::awaitable<void> {
    co_await sleep();
    throw std::runtime_error("no");
  });
  const RpcEndpointRef ref = start();
  for (std::size_t way = 0; way < 5; ++way) {
    begin_ask(ref, bytes("ask", std::string(way, 'x')));
    ref.send(bytes("send", std::string(way, 'x')));
  }
  ref.send(bytes("late"));
  cluster.run_for(4s);
  std::vector<std::pair<int, int>> counts;
  for (const HandlerStats& handler : own().handlers) counts.emplace_back(handler.calls, handler.failures);
  EXPECT_THAT(counts, ElementsAre(std::pair(5, 4), std::pair(5, 1), std::pair(1, 1)));
  EXPECT_EQ(own().failures, 3);
}

TEST_F(Figures, ARareHandlerIsTimedBesideABusyOne) {
  for (const char* name : {"busy", "rare"}) endpoint->receive(name, [](const auto& /*message*/) {});
  start();
  for (int i = 0; i < 1000; ++i) endpoint->self().send(bytes(i == 500 ? "rare" : "busy"));
  cluster.run_for(1s);
  EXPECT_NEAR(own().handlers.at(0).answer_time.count(), 999, 61);
  EXPECT_EQ(own().handlers.at(1).answer_time.count(), 1);
}

TEST_F(Figures, CallbacksCountAsWork) {
  start();
  cluster.run_for(1s);
  const rpcenv::EndpointStats before = own();
  for (int i = 0; i < 3; ++i) asio::post(endpoint->executor(), [this] { server.sleep_sync(1s); });
  cluster.run_for(4s);
  const rpcenv::EndpointStats after = own();
  EXPECT_EQ(after.callbacks - before.callbacks, 3);
  EXPECT_EQ(after.callback_time.sum - before.callback_time.sum, 3s);
  EXPECT_EQ(after.asks + after.sends + after.handler_time.count(), 0);
}

TEST_F(Figures, AFrozenPeerIsMarkedBeforeItIsLostAndAnIdleOneNever) {
  for (int i = 0; i < 400; ++i, cluster.run_for(250ms)) ASSERT_FALSE(server.stats().peers.at(0).has_missed_ping);
  ask_text(remote, "echo");
  cluster.freeze(client);
  cluster.run_for(13s);
  const rpcenv::PeerStats frozen = server.stats().peers.at(0);
  EXPECT_TRUE(frozen.has_missed_ping);
  EXPECT_EQ(std::chrono::round<std::chrono::seconds>(frozen.last_heard), 13s);
  EXPECT_THAT(to_prometheus(server.stats()), HasSubstr("\nrpcenv_peers_silent 1\n"));

  cluster.run_for(22s);
  cluster.resume(client);
  cluster.run_for(0s);
  const rpcenv::Disconnect loss = server.stats().last_disconnects.at(0);
  EXPECT_EQ(std::tuple(loss.peer, loss.code), std::tuple(client.self(), ErrorCode::peer_lost));
  EXPECT_EQ(std::chrono::round<std::chrono::seconds>(loss.age), 5s);
  EXPECT_THAT(loss.why, HasSubstr("silent for 30s"));
}

TEST_F(Figures, TheLastHundredDisconnectsStayAndAllAreCounted) {
  for (int i = 0; i < 103; ++i) {
    ask_text(remote, "echo");
    i == 0 ? cluster.cut(server, client) : void(server.disconnect(client.self(), "number " + std::to_string(i)));
    cluster.run_for(1s);
  }
  const rpcenv::EnvStats stats = fetch();
  EXPECT_THAT(stats.disconnects, testing::UnorderedElementsAre(testing::Pair(ErrorCode::peer_lost, 1),
                                                               testing::Pair(ErrorCode::disconnected, 102)));
  ASSERT_EQ(stats.last_disconnects.size(), 100);
  EXPECT_THAT(stats.last_disconnects.front().why, testing::EndsWith("number 102"));
  EXPECT_THAT(stats.last_disconnects.back().why, testing::EndsWith("number 3"));
  EXPECT_THAT(to_prometheus(stats), HasSubstr("\nrpcenv_disconnects_total{reason=\"peer_lost\"} 1\n"));
}

TEST_F(Figures, APublishedStatusReachesTheSnapshotAndTheMetrics) {
  endpoint->publish_status({.figures = {{"rows \"in\"", 2.5, 10}},
                            .columns = {"Shard", "State"},
                            .rows = {{"7", "caf\xe9"}},
                            .problem = "behind"});
  start();
  cluster.run_for(5s);
  const rpcenv::EndpointStats stats = own();
  EXPECT_THAT(stats.status.rows, ElementsAre(ElementsAre("7", "caf\uFFFD")));
  EXPECT_EQ(stats.status.problem, "behind");
  EXPECT_EQ(std::chrono::round<std::chrono::seconds>(stats.status_age), 5s);
  EXPECT_TRUE(has_all(to_prometheus(fetch()), {R"(rpcenv_endpoint_figure{endpoint="metered",figure="rows \"in\""} 2.5)",
                                               R"(rpcenv_endpoint_problem{endpoint="metered"} 1)",
                                               R"(rpcenv_endpoint_problem{endpoint="probe"} 0)"}));
  endpoint->publish_status({});
  EXPECT_TRUE(own().status.figures.empty() && own().status.problem.empty());
}

TEST_F(Figures, AStatusPastALimitIsRefusedAndTheLastStays) {
  start();
  EndpointStatus largest{.columns = Strings(16), .rows = std::vector(1000, Strings(16, std::string(1024, 'x')))};
  while (largest.figures.size() < 64) largest.figures.push_back({std::to_string(largest.figures.size())});
  endpoint->publish_status(largest);
  const auto refuses = [&](const EndpointStatus& status, std::string_view why) {
    return fails([&] { endpoint->publish_status(status); }, ErrorCode::invalid_argument, {why});
  };
  EXPECT_TRUE(refuses({.figures = std::vector<EndpointStatus::Figure>(65)}, "65 figures"));
  EXPECT_TRUE(refuses({.columns = Strings(17)}, "17 columns"));
  EXPECT_TRUE(
      refuses({.rows = std::vector<Strings>(500), .tables = {{.rows = std::vector<Strings>(501)}}}, "1001 rows"));
  EXPECT_TRUE(refuses({.tables = std::vector<EndpointStatus::Table>(9)}, "9 tables"));
  EXPECT_TRUE(refuses({.tables = {{.title = std::string(1025, 'x')}}}, "1025 bytes"));
  EXPECT_TRUE(refuses({.problem = std::string(1025, 'x')}, "1025 bytes"));
  EXPECT_TRUE(refuses({.columns = {"a"}, .rows = {{"1", "2"}}}, "2 cells for 1"));
  EXPECT_TRUE(refuses({.figures = {{"a", std::nan("")}}}, "not finite"));
  EXPECT_TRUE(refuses({.figures = {{"a"}, {"a"}}}, "two figures"));
  EXPECT_EQ(own().status.rows, largest.rows);
}

}  // namespace
}  // namespace test
