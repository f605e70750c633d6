#include <future>
#include <thread>

#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#include <gmock/gmock.h>

#include "tests/simulation/simulated.h"
#include "tests/support/folder.h"

namespace test {
namespace {

namespace asio = boost::asio;
using testing::ElementsAre;
using Cluster = Simulated;

TEST_F(Cluster, RunsOnlyWhileTheTestLetsItAndItsClockMovesOnlyThen) {
  remote.send(number(1));
  EXPECT_TRUE(probe->numbers.rest().empty());
  cluster.run_for(1h);
  EXPECT_THAT(probe->numbers.rest(), ElementsAre(1));
  EXPECT_EQ(elapsed(), 1h);
  EXPECT_EQ(client.now(), cluster.now());
}

TEST_F(Cluster, RunUntilSeesEveryStepAndItsConditionMayBlock) {
  for (int i = 0; i < 5; ++i) local.send(number(i));
  cluster.run_until([&] { return probe->numbers.rest().size() == 2; });
  cluster.run_until([&] { return client.stats(*server.address()).endpoints.at(0).sends == 5; });
  EXPECT_LT(elapsed(), 1s);
}

TEST_F(Cluster, IsIdleOnceOnlyPingsPeriodicTasksAndWatchesRemain) {
  const rpcenv::PeriodicTask beat = probe.endpoint->every(1s, [this] { local.send(number(0)); });
  probe.endpoint->watch(local, [](const RpcError& /*why*/) {});
  cluster.set_link(server, client, {.delay = 6s});
  remote.ask(bytes("keep"), 90s, [](const std::exception_ptr&, const auto&) {});
  cluster.run_until_idle();
  EXPECT_TRUE(elapsed() >= 96s && elapsed() < 99s) << elapsed().count();  // The timeout, and then its cancel.
}

TEST_F(Cluster, HandlersBlockAsOnRealThreads) {
  const auto relay = serve(client, "relay", [this](const Call& call) { call.reply(ask_text(remote, "echo", "hop")); });
  const auto front = serve(server, "front",
                           [back = pass_to(server, relay)](const Call& call) { call.reply(ask_text(back, "relay")); });
  EXPECT_EQ(ask_text(front, "front"), "hop");

  RpcEndpointRef self;
  self = serve(server, "self",
               [&](const Call& call) { call.reply(to_string(error_of([&] { ask_text(self, "self"); }).code())); });
  EXPECT_EQ(ask_text(self, "self"), "would_deadlock");
}

TEST_F(Cluster, BlockedHandlersStarveTheSharedLoopAndNotAnIsolatedEndpoint) {
  const auto isolated = std::make_shared<rpcenv::IsolatedThreadSafeRpcEndpoint>(server);
  isolated->receive_and_reply("echo", [](const auto& /*request*/, const Call& call) { call.reply("apart"); });
  const auto apart = server.setup_endpoint("isolated", isolated);
  for (const std::string name : {"one", "two"}) {
    serve(server, name, [this](const Call& /*call*/) {
      server.sleep_sync(1min);
    }).ask(bytes(name), [](const std::exception_ptr&, const auto&) {});
  }
  cluster.run_for(1s);
  EXPECT_EQ(ask_text(apart, "echo"), "apart");
  EXPECT_EQ(elapsed(), 1s);
  ask_text(local, "echo");
  EXPECT_EQ(elapsed(), 1min);
}

TEST_F(Cluster, ServesFilesAndStatisticsOnItsOwnClock) {
  const Folder folder;
  const std::string content(3'000'000, 'x');
  rpcenv::FileChannel file = client.open_channel(server.file_server().add_file(folder.write("data", content)));
  std::size_t size = 0;
  std::array<std::byte, 65536> piece{};
  while (const std::size_t read = file.read(piece)) size += read;
  EXPECT_EQ(size, content.size());

  cluster.run_for(1h);
  EXPECT_EQ(std::chrono::round<std::chrono::seconds>(client.stats(*server.address()).uptime), 1h);
}

TEST_F(Cluster, PassesOverSettingsForTlsAndTheStatusServer) {
  RpcEnv& secured = cluster.start({.host = "0.0.0.0",
                                   .secret_file = "/absent",
                                   .authenticate = true,
                                   .ssl_private_key = "/absent",
                                   .status_port = 1});
  EXPECT_EQ(secured.ping(*server.address()).peer, server.self());
  EXPECT_EQ(secured.address()->host(), "127.0.0.1");
  EXPECT_FALSE(secured.status_address());
}

TEST_F(Cluster, TracesMessagesFaultsAndFailures) {
  remote.ask_sync(number(1));
  cluster.run_for(2s);
  cluster.crash(server);
  cluster.note("a line\nof mine");
  error_of([&] { ask_text(remote, "echo"); });
  EXPECT_TRUE(has_all(cluster.trace(),
                      {"   0.000000s start server at server:7077\n", "s client -> server/probe: ask test::Number, ",
                       "s server/probe -> client: reply, ", "\n   2.00", "s crash server\n", "a line\\x0Aof mine",
                       "s client: ask to 'probe' at server:7077: lost 'server'"}));
}

TEST_F(Cluster, SaysWhoWaitsForWhatWhenTheTestCannotGoOn) {
  const auto stuck =
      serve(client, "stuck", [this](const Call& /*call*/) { ask_text(remote, "keep", "", std::chrono::hours::max()); });
  const std::string trouble = trouble_of([&] { ask_text(stuck, "stuck", "", std::chrono::hours::max()); });
  EXPECT_TRUE(has_all(trouble, {"the test has waited 3600s", "ask to 'stuck'",
                                "client's thread 'rpcenv-shared' waits for", "ask to 'probe' at server:7077"}));
  EXPECT_TRUE(has_all(trouble_of([&] { cluster.run_until([] { return false; }, 5s); }), {"in 5s", "ask to 'probe'"}));
  EXPECT_EQ(elapsed(), 1h + 5s);

  cluster.freeze(client);
  EXPECT_TRUE(has_all(trouble_of([&] { ask_text(remote, "echo"); }), {"client is frozen"}));
}

TEST_F(Cluster, WaitsOutADeadlineThatIsBeyondItsPatience) {
  EXPECT_TRUE(fails([&] { ask_text(remote, "keep", "", 5h); }, ErrorCode::timeout));
  EXPECT_EQ(elapsed(), 5h);
}

TEST_F(Cluster, ReportsHandlersThatNeverLetTheClockMove) {
  std::function<void()> again = [&] { asio::post(probe.endpoint->executor(), again); };
  again();
  EXPECT_TRUE(has_all(trouble_of([&] { cluster.run_for(1s); }), {"the clock cannot move"}));
  cluster.crash(server);
}

TEST_F(Cluster, RefusesAsiosTimersAndNotItsStrands) {
  bool has_run = false;
  asio::post(asio::make_strand(probe.endpoint->executor()), [&] { has_run = true; });
  cluster.run_until_idle();
  EXPECT_TRUE(has_run);

  probe.endpoint->spawn([]() -> asio::awaitable<void> {
    asio::steady_timer timer(co_await asio::this_coro::executor, 1h);
    co_await timer.async_wait(asio::use_awaitable);
  }());
  EXPECT_TRUE(has_all(trouble_of([&] { cluster.run_for(1s); }), {"an Asio timer", "of server", "env.sleep"}));
}

TEST_F(Cluster, RefusesThreadsOfTheUsersOwnAndRunsFromHandlers) {
  std::thread([this] { local.send(number(1)); }).join();
  EXPECT_TRUE(has_all(trouble_of([&] { cluster.run_for(1s); }), {"a thread that the cluster did not start"}));
  const auto nested =
      serve(server, "nest", [this](const Call& call) { call.reply(trouble_of([this] { cluster.run_for(1s); })); });
  EXPECT_TRUE(has_all(ask_text(nested, "nest"), {"only the thread that made the cluster"}));
}

TEST(ClustersEnd, ShutsDownFrozenEnvsTooAndLeavesRefsThatFail) {
  RpcEndpointRef ref;
  std::optional<sim::Cluster> cluster(std::in_place, 1, sim::Options{.logs_warnings = false});
  RpcEnv& env = cluster->start();
  Probe probe(env);
  ref = probe.start();
  cluster->freeze(env);
  cluster.reset();
  EXPECT_THAT(probe->life.rest(), ElementsAre("start", "stop"));
  EXPECT_TRUE(fails([&] { ask_text(ref, "echo"); }, ErrorCode::env_stopped));
}

struct Stall : Simulated {
  Stall() : Simulated({}, {.real_patience = 1s, .logs_warnings = false}) {}
};

TEST_F(Stall, OfTheTestInAFutureEndsInThatFuturesError) {
  auto reply = begin_ask(remote, bytes("echo"));
  EXPECT_TRUE(has_all(trouble_of([&] { reply.get(); }), {"the test has stayed outside the library for 1s"}));
  EXPECT_EQ(ask_text(remote, "echo", "on"), "on");
}

TEST_F(Stall, OfAHandlerInAFutureIsAnErrorOfTheTest) {
  const auto waits = serve(client, "wait", [this](const Call& /*call*/) { begin_ask(remote, bytes("echo")).get(); });
  EXPECT_TRUE(
      has_all(trouble_of([&] { ask_text(waits, "wait"); }), {"client's thread 'rpcenv-shared' has stayed outside"}));
}

TEST_F(Stall, IsNotSuspectedWhileTheTestRunsAnotherCluster) {
  auto reply = begin_ask(remote, bytes("echo"));
  sim::Cluster other(2);
  for (const auto end = std::chrono::steady_clock::now() + 1500ms; std::chrono::steady_clock::now() < end;)
    other.run_for(1s);
  cluster.run_until_idle();
  EXPECT_TRUE(reply.get());
}

void hold_a_mutex_across_an_ask() {
  static std::mutex mutex;
  try {
    sim::Cluster cluster(1, {.real_patience = 200ms});
    RpcEnv& env = cluster.start({.name = "locker"});
    const auto endpoint = std::make_shared<rpcenv::RpcEndpoint>(env);
    endpoint->receive("lock", [&env](const auto& /*message*/) {
      const std::lock_guard lock(mutex);
      env.sleep_sync(1s);
    });
    const auto ref = env.setup_endpoint("locks", endpoint);
    for (int i = 0; i < 2; ++i) ref.send(bytes("lock"));
    cluster.run_until_idle();
  } catch (const sim::Error& error) {
    std::cerr << error.what() << std::endl;
    std::_Exit(3);
  }
}

void wait_for_a_promise_of_the_users() {
  const sim::Cluster cluster(1, {.real_patience = 200ms});
  std::promise<void> never;
  never.get_future().wait();
}

TEST(StallDeathTest, ThatNoFutureExplainsIsNamed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(hold_a_mutex_across_an_ask(), testing::ExitedWithCode(3),
              "locker's thread 'rpcenv-shared' has stayed outside.*waits for the outcome of its sleep");
  EXPECT_DEATH(wait_for_a_promise_of_the_users(), "the test has stayed outside the library");
}

class Seeds : public testing::Test {
 protected:
  // NOLINTBEGIN(concurrency-mt-unsafe): no cluster is running
  static void choose(const char* seeds) { ::setenv("RPCENV_SEEDS", seeds, 1); }
  Seeds() : before_(std::getenv("RPCENV_SEEDS") == nullptr ? "" : std::getenv("RPCENV_SEEDS")) { choose(""); }
  // NOLINTEND(concurrency-mt-unsafe)
  ~Seeds() override { choose(before_.c_str()); }

  std::string run(const sim::Seeds& seeds) {
    const auto scenario = [this](sim::Cluster& cluster) {
      seen.push_back(cluster.seed());
      cluster.start({.name = "only"});
      cluster.run_for(1min);
      if (cluster.seed() == 4) throw std::runtime_error("unlucky");
    };
    testing::internal::CaptureStderr();
    const RpcError error = error_of([&] { sim::run_seeds(scenario, seeds); });
    printed = testing::internal::GetCapturedStderr();
    return error.what();
  }

  std::vector<std::uint64_t> seen;
  std::string printed;

 private:
  const std::string before_;
};

TEST_F(Seeds, StopAtTheFirstThatFailsAndPrintItWithTheTrace) {
  EXPECT_TRUE(has_all(run({.faults = sim::RandomFaults{.interval = 1s}}), {"RPCENV_SEEDS=4", "unlucky"}));
  EXPECT_TRUE(has_all(printed, {"RPCENV_SEEDS=4", "freeze only"}));
  EXPECT_THAT(seen, ElementsAre(1, 2, 3, 4));
  EXPECT_TRUE(has_all(run({.has_failed = [this] { return seen.size() == 6; }}), {"RPCENV_SEEDS=2", "a check"}));
}

TEST_F(Seeds, ComeFromTheVariable) {
  for (const char* chosen : {"7", "9-10"}) {
    choose(chosen);
    run({});
  }
  EXPECT_THAT(seen, ElementsAre(7, 9, 10));
  for (const char* bad : {"x", "3-2", "1-", "-1", "1 "}) {
    choose(bad);
    EXPECT_TRUE(has_all(run({}), {"RPCENV_SEEDS is", bad}));
  }
}

}  // namespace

}  // namespace test
