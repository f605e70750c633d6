#include <gmock/gmock.h>

#include "tests/support/http.h"
#include "tests/support/log.h"
#include "tests/support/probe.h"
#include "tests/support/wire.h"

namespace test {
namespace {

using rpcenv::EndpointStats;
using rpcenv::PeerStats;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

std::size_t count_in(const std::string& text, std::string_view part) {
  std::size_t count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST(Stats, CountWhatIsQueuedAndShowWhatRuns) {
  Pair pair;
  const RpcEndpointRef ref = pair.look_up();
  auto blocked = begin_ask(ref, bytes("block"));
  for (int i = 0; i < 3; ++i) ref.send(number(i));
  ASSERT_TRUE(pair.probe->gate.is_reached_by(1));
  const auto endpoint = [&] { return pair.server.stats().endpoints.at(0); };
  ASSERT_TRUE(eventually([&] { return endpoint().queued_messages == 3; }));
  EXPECT_EQ(endpoint().queued_bytes, 3 * (number(0).size() + 128));
  EXPECT_THAT(endpoint().running, ElementsAre(Field(&rpcenv::RunningHandler::what, "Bytes(block)")));
  EXPECT_THAT(endpoint().handlers, testing::Contains(Field(&rpcenv::HandlerStats::calls, 1)));
  EXPECT_FALSE(endpoint().is_stuck || endpoint().is_full);
  const PeerStats server = pair.client.stats().peers.at(0);
  EXPECT_EQ(server.pending_asks, 1);
  EXPECT_EQ(server.oldest_ask_endpoint, "probe");
  EXPECT_GT(server.oldest_ask_age, 0ns);
  EXPECT_GT(server.round_trip, 0ns);
  EXPECT_TRUE(
      eventually([&] { return pair.client.stats().bytes_sent == pair.server.stats().peers.at(0).bytes_received; }));

  ASSERT_TRUE(eventually([&] { return endpoint().running.at(0).age > 100ms; }));
  pair.probe->gate.open();
  ASSERT_TRUE(eventually([&] { return endpoint().handler_time.count() == 4 && endpoint().running.empty(); }));
  const EndpointStats after = endpoint();
  EXPECT_EQ(std::tuple(after.asks, after.sends, after.queued_messages, after.queued_bytes), std::tuple(1, 3, 0, 0));
  EXPECT_EQ(after.queue_time.count(), 4);
  EXPECT_GT(after.handler_time.quantile(1), 50ms);
  EXPECT_GT(after.handler_time.sum, 50ms);
}

TEST(Stats, SamplesStandForAllMessagesOfAConcurrentEndpoint) {
  constexpr int count = 50'000;
  RpcEnv env;
  Probe probe(env, Kind::isolated);
  probe.on_send("nothing", [](const auto&, const auto&) {});
  const RpcEndpointRef ref = probe.start();
  for (int i = 0; i < count; ++i) ref.send(bytes("nothing"));
  ASSERT_TRUE(eventually([&] { return env.stats().endpoints.at(0).sends == count; }));
  EXPECT_NEAR(env.stats().endpoints.at(0).queue_time.count(), count, 0.4 * count);
}

TEST(Stats, QuantilesLieWithinTheirBucket) {
  const rpcenv::Histogram times{{10ms, 20ms}, {2, 1, 1}};
  EXPECT_EQ(times.quantile(0.25), 5ms);
  EXPECT_EQ(times.quantile(0.75), 20ms);
  EXPECT_EQ(times.quantile(1), 20ms);
  EXPECT_EQ(rpcenv::Histogram().quantile(0.5), 0ms);
}

TEST(Stats, CrossTheWireWhole) {
  Pair pair;
  pair.local.send(bytes("unhandled"));
  EXPECT_EQ(ask_text(pair.look_up(), "echo", "x"), "x");
  ASSERT_TRUE(eventually([&] { return pair.server.stats().endpoints.at(0).running.empty(); }));
  const rpcenv::EnvStats fetched = pair.client.stats(*pair.server.address());
  EXPECT_EQ(fetched.self, pair.server.self());
  EXPECT_EQ(fetched.self.address(), pair.server.address());
  EXPECT_THAT(fetched.dead_letters, ElementsAre(testing::Pair(ErrorCode::no_handler, 1)));
  EXPECT_EQ(fetched.peers.at(0).peer.name(), "client");
  EXPECT_EQ(to_json(rpcenv::EnvStats{.endpoints = fetched.endpoints}),
            to_json(rpcenv::EnvStats{.endpoints = pair.server.stats().endpoints}));
}

TEST(Stats, EachSlowHandlerGetsOneWarningWhileItRunsUnlessItIsMeantToBlock) {
  const LogCapture log;
  RpcEnv env({.slow_handler_time = 50ms});
  Probe first(env, Kind::isolated_thread_safe);
  Probe patient(env, Kind::isolated_thread_safe);
  Probe last(env, Kind::isolated_thread_safe);
  patient.endpoint->set_slow_handler_time({});
  last->on_stop = [&] { last->gate.pass(); };
  patient.start("patient").send(bytes("block"));
  first.start("first").send(bytes("block"));
  ASSERT_TRUE(eventually([&] { return count_in(log.text(), "'first' has been running Bytes(block) for") > 0; }));
  env.stop(last.start("last"));
  ASSERT_TRUE(eventually([&] { return count_in(log.text(), "'last' has been running on_stop for") > 0; }));
  EXPECT_EQ(count_in(log.text(), "'first' has been running Bytes"), 1);
  EXPECT_THAT(log.text(), Not(HasSubstr("patient")));
  const auto endpoints = env.stats().endpoints;
  const auto stuck = [](bool is) { return Field(&EndpointStats::is_stuck, is); };
  EXPECT_THAT(endpoints, ElementsAre(stuck(true), stuck(true), stuck(false)));
  EXPECT_TRUE(endpoints.at(1).is_stopping);
}

TEST(StatusServer, IsOffUnlessAskedForAndTakesItsPortOrFails) {
  EXPECT_FALSE(RpcEnv().status_address());
  const RpcEnv env({.client_mode = true, .status_port = 0});
  EXPECT_TRUE(env.status_address()->is_loopback());
  EXPECT_TRUE(fails([&] { RpcEnv({.status_port = env.status_address()->port()}); }, ErrorCode::io_error,
                    {"spark.rpc.status.port"}));
}

TEST(StatusServer, AnswersEachRouteAndRefusesAllElse) {
  const RpcEnv env({.secret = "sixteen-bytes-or-more", .status_port = 0});
  const auto status = [&](const std::string& line, const std::string& headers = "Host: 127.0.0.1:1234") {
    return http(env, line + " HTTP/1.1\r\n" + headers + "\r\n\r\n").substr(9, 3);
  };
  for (const std::string path : {"/", "/metrics", "/status.json?now", "/healthz"}) {
    EXPECT_EQ(status("GET " + path), "200");
    EXPECT_EQ(status("POST " + path), "405");
    EXPECT_THAT(http_get(env, path), Not(HasSubstr("sixteen")));
  }
  EXPECT_THAT(http_get(env, "/"), Not(HasSubstr("://")));
  EXPECT_THAT(http(env, "HEAD /healthz HTTP/1.0\r\n\r\n"), testing::EndsWith("Content-Length: 3\r\n\r\n"));
  EXPECT_EQ(status("GET /other"), "404");
  EXPECT_EQ(status("nonsense"), "400");
  EXPECT_EQ(status("GET /", "Cookie: " + std::string(100'000, 'x')), "431");
  for (const std::string host : {"localhost", "LOCALHOST:80", "[::1]", "[::1]:80"})
    EXPECT_EQ(status("GET /", "Host: " + host), "200");
  for (const std::string host : {"example.test", "127.0.0.1.example.test:80", "a@localhost"})
    EXPECT_EQ(status("GET /", "Host: " + host), "403");
}

TEST(StatusServer, SilentVisitorsLockNobodyOutAndAreClosed) {
  const RpcEnv env({.status_port = 0});
  std::vector<Socket> silent;
  while (silent.size() < 200) silent.emplace_back(env.status_address()->port());
  EXPECT_EQ(http_get(env, "/healthz"), "ok\n");
  for (const Socket& socket : silent) EXPECT_EQ(socket.read_to_end(), "");
}

TEST(StatusServer, AHundredScrapersAtOnceAreAllAnswered) {
  const RpcEnv env({.status_port = 0});
  std::vector<Socket> scrapers;
  while (scrapers.size() < 100) scrapers.emplace_back(env.status_address()->port());
  EXPECT_EQ(http_get(env, "/healthz"), "ok\n");  // So all have been accepted.
  for (const Socket& socket : scrapers) socket.write("GET /metrics HTTP/1.0\r\n\r\n");
  for (const Socket& socket : scrapers) EXPECT_THAT(socket.read_to_end(), HasSubstr("\nrpcenv_peers 0\n"));
}

TEST(StatusServer, ShowsAShutdownThatHangs) {
  Pair pair({.status_port = 0});
  pair.local.send(bytes("block"));
  ASSERT_TRUE(pair.probe->gate.is_reached_by(1));
  pair.server.shutdown();
  EXPECT_THAT(http(pair.server, "GET /healthz HTTP/1.0\r\n\r\n"), StartsWith("HTTP/1.1 503"));
  EXPECT_TRUE(has_all(http_get(pair.server, "/status.json"), {R"("isStopping":true)", "Bytes(block)"}));
}

TEST(StatusServer, GivesThoseThatWaitTheLastSnapshotWithWhatOnStopPublished) {
  struct Work final : rpcenv::ThreadSafeRpcEndpoint {
    using ThreadSafeRpcEndpoint::ThreadSafeRpcEndpoint;
    void on_stop() override {
      publish_status({.title = "Work", .outcome = "over", .tables = {{"T", {"a"}, {{"1"}}, 7}}});
    }
  };
  RpcEnv env({.status_port = 0});
  env.setup_endpoint("work", std::make_shared<Work>(env));
  const Socket waiting(env.status_address()->port());
  waiting.write("GET /last.json HTTP/1.0\r\n\r\n");
  for (int i = 0; i < 2; ++i) EXPECT_EQ(http_get(env, "/healthz"), "ok\n");  // So that request has been read.
  env.shutdown();
  env.await_termination();
  EXPECT_TRUE(has_all(waiting.read_to_end(), {R"("title":"Work","outcome":"over")", R"("rows":[["1"]],"omitted":7)"}));
}

TEST(StatusServer, NamesStayTextAndNoPeerAddsASeries) {
  RpcEnv env({.status_port = 0});
  Probe probe(env);
  const RpcEndpointRef local = probe.start("a\"} \\ <b>");
  EXPECT_EQ(ask_text(local, "echo"), "");
  const auto series = [&] {
    const std::string text = http_get(env, "/metrics");
    return count_in(text, "\n") - count_in(text, "\nrpcenv_endpoint_oldest_running");
  };
  const std::size_t before = series();
  auto hello = mock_hello();
  hello.name = "\"\n\xff";
  MockPeer peer(env.address()->port(), hello);
  const std::string body = bytes_of(*bytes("novel").body());
  peer.socket().write(request_bytes("novel", 1, 77, body) + request_bytes(local.name(), 2, bytes("").type_id(), body));
  for (int i = 0; i < 2; ++i) peer.expect<rpcenv::frames::Reply>();
  EXPECT_EQ(series(), before);
  EXPECT_TRUE(has_all(http_get(env, "/metrics"),
                      {R"(rpcenv_endpoint_asks_total{endpoint="a\"} \\ <b>"} 2)", "rpcenv_peers 1\n"}));
  EXPECT_TRUE(has_all(http_get(env, "/status.json"), {R"("name":"a\"} \\ <b>")", "\"name\":\"\\\"\\n\uFFFD\""}));
  EXPECT_TRUE(fails([&] { Probe(env).start("caf\xe9"); }, ErrorCode::invalid_argument, {"UTF-8", "%E9"}));
}

}  // namespace
}  // namespace test
