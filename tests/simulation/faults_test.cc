#include <boost/asio/use_awaitable.hpp>
#include <gmock/gmock.h>

#include "tests/simulation/simulated.h"

namespace test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Faults = Simulated;

TEST_F(Faults, AShortPartitionOnlyDelays) {
  cluster.partition(server, client);
  remote.send(number(1));
  cluster.run_for(15s);
  EXPECT_THAT(probe->numbers.rest(), IsEmpty());
  cluster.heal();
  cluster.run_until_idle();
  EXPECT_THAT(probe->numbers.rest(), ElementsAre(1));
  EXPECT_THAT(probe->events.rest(), ElementsAre("connected client"));
}

TEST_F(Faults, ALongPartitionLosesThePeerAtTheLivenessTimeoutAndDialsTimeOut) {
  cluster.partition(server, client);
  EXPECT_TRUE(fails([&] { ask_text(remote, "echo"); }, ErrorCode::peer_lost, {"it was silent for 30s"}));
  EXPECT_EQ(elapsed(), 30s);
  EXPECT_TRUE(fails([&] { ask_text(remote, "echo", "", 10min); }, ErrorCode::unreachable, {"no answer within"}));
  EXPECT_EQ(elapsed(), 150s);
  cluster.heal(client, server);
  EXPECT_EQ(ask_text(remote, "echo", "again"), "again");
  EXPECT_THAT(probe->events.rest(), ElementsAre("connected client", "network error client",
                                                "disconnected client: peer_lost", "connected client"));
}

TEST_F(Faults, APartitionOneWayLetsTheRequestThroughAndNotTheReply) {
  cluster.partition_one_way(server, client);
  remote.send(number(1));
  EXPECT_TRUE(fails([&] { ask_text(remote, "echo", "", 1s); }, ErrorCode::timeout));
  EXPECT_THAT(probe->numbers.rest(), ElementsAre(1));
}

TEST_F(Faults, ACutLosesWhatIsUnderWayAndTheNextCallDialsAgain) {
  cluster.set_link(server, client, {.delay = 1s});
  remote.send(number(1));
  cluster.run_for(500ms);
  cluster.cut(client, server);
  cluster.run_until_idle();
  EXPECT_EQ(ask_text(remote, "echo", "again"), "again");
  EXPECT_THAT(probe->numbers.rest(), IsEmpty());
  EXPECT_EQ(probe->events.rest().size(), 4);
}

TEST_F(Faults, ALinkHasItsDelayAndItsRate) {
  cluster.set_link(server, client, {.delay = 50ms});
  const auto round_trip = client.ping(*server.address()).round_trip;
  EXPECT_TRUE(round_trip >= 100ms && round_trip <= 125ms) << round_trip.count();

  cluster.set_link(server, client, {.bytes_per_second = 10'000});
  const auto start = cluster.now();
  remote.ask_sync(number(1, 1'000'000), 1h);
  EXPECT_EQ(std::chrono::round<std::chrono::seconds>(cluster.now() - start), 200s);
  EXPECT_THAT(probe->events.rest(), ElementsAre("connected client"));
}

TEST_F(Faults, AFrozenEnvDoesNothingUntilItIsResumed) {
  int ticks = 0;
  const rpcenv::PeriodicTask ticking = probe.endpoint->every(1s, [&] { ++ticks; });
  cluster.run_for(1500ms);
  cluster.freeze(server);
  remote.send(number(1));
  cluster.run_for(10s);
  EXPECT_EQ(ticks, 1);
  EXPECT_THAT(probe->numbers.rest(), IsEmpty());
  cluster.resume(server);
  cluster.run_until_idle();
  EXPECT_EQ(ticks, 2);
  EXPECT_THAT(probe->numbers.rest(), ElementsAre(1));
}

TEST_F(Faults, AfterACrashNothingOfTheEnvRunsOrReachesTheNetwork) {
  int heard = 0;
  const auto back = pass_to(server, serve(client, "hear", [&](const Call& /*call*/) { ++heard; }));
  back.ask(bytes("hear"), [&](const std::exception_ptr& /*error*/, const auto& /*reply*/) { ++heard; });
  local.send(number(1));
  cluster.crash(server);

  EXPECT_TRUE(fails([&] { ask_text(remote, "echo"); }, ErrorCode::peer_lost));
  EXPECT_TRUE(fails([&] { ask_text(remote, "echo"); }, ErrorCode::unreachable, {"refused"}));
  EXPECT_TRUE(fails([&] { ask_text(back, "hear"); }, ErrorCode::env_stopped));
  EXPECT_EQ(heard, 0);
  EXPECT_THAT(probe->numbers.rest(), IsEmpty());
  EXPECT_THAT(probe->life.rest(), ElementsAre("start"));
  EXPECT_EQ(probe.endpoint.use_count(), 1);
}

TEST_F(Faults, ACrashUnwindsBlockedHandlersAndDestroysCoroutines) {
  const auto kept = std::make_shared<int>();
  ErrorCode unblocked_by{};
  serve(server, "sleep", [&](const Call& /*call*/) {
    unblocked_by = error_of([&] { server.sleep_sync(1h); }).code();
  }).ask(bytes("sleep"), [](const std::exception_ptr&, const auto&) {});
  probe.endpoint->spawn([](RpcEnv& env, std::shared_ptr<int> count) -> boost::asio::awaitable<void> {
    try {
      co_await env.sleep(1h, boost::asio::use_awaitable);
    } catch (const RpcError&) {
    }
    ++*count;
  }(server, kept));
  cluster.run_for(1s);
  cluster.crash(server);
  cluster.run_for(0s);
  EXPECT_EQ(unblocked_by, ErrorCode::env_stopped);
  EXPECT_TRUE(*kept == 0 && kept.use_count() == 1);
}

TEST_F(Faults, ARestartIsANewPeerAtTheSameAddressWithTheSameSetupAndPartitions) {
  int starts = 0;
  RpcEnv& first = cluster.start({.name = "counter"}, [&](RpcEnv& env) {
    serve(env, "count", [start = ++starts](const Call& call) { call.reply(std::to_string(start)); });
  });
  const auto counter = client.setup_endpoint_ref(*first.address(), "count");
  cluster.partition(first, client);
  RpcEnv& second = cluster.restart(first);
  EXPECT_TRUE(second.address() == first.address() && second.self() != first.self());
  EXPECT_TRUE(fails([&] { ask_text(counter, "count"); }, ErrorCode::peer_lost, {"silent"}));
  cluster.heal();
  EXPECT_EQ(ask_text(counter, "count"), "2");
}

TEST_F(Faults, AShutdownFlushesThroughARefThatHasOutlivedARestart) {
  int heard = 0;
  RpcEnv& first = cluster.start({.name = "peer"}, [&](RpcEnv& env) {
    const auto endpoint = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
    endpoint->receive("hear", [&](const auto& /*message*/) { ++heard; });
    env.setup_endpoint("ear", endpoint);
  });
  const auto ear = server.setup_endpoint_ref(*first.address(), "ear");
  cluster.restart(first).ping(*server.address());
  ear.send(bytes("hear"));
  server.shutdown();
  cluster.run_until_idle();
  EXPECT_EQ(heard, 1);
}

TEST_F(Faults, AnAddressIsTakenUntilItsEnvEnds) {
  const RpcConf same{.host = "server", .port = 7077, .port_max_retries = 0};
  EXPECT_TRUE(fails([&] { cluster.start(same); }, ErrorCode::io_error, {"'server' port 7077", "in use"}));
  EXPECT_EQ(cluster.start({.host = "server", .port = 7077}).address()->port(), 7078);
  cluster.crash(server);
  EXPECT_EQ(cluster.start(same).address(), server.address());
}

TEST_F(Faults, NeedEnvsOfThisCluster) {
  const RpcEnv real;
  EXPECT_TRUE(has_all(trouble_of([&] { cluster.crash(real); }), {"not one of this cluster's"}));
  EXPECT_TRUE(has_all(trouble_of([&] { cluster.partition(server, probe.endpoint->env()); }), {"two different envs"}));
}

TEST_F(Faults, RandomOnesAreOfEveryKindAndEndWhenStopped) {
  RpcEnv* latest = nullptr;
  cluster.start({.name = "restarts"}, [&](RpcEnv& env) { latest = &env; });
  cluster.start_random_faults();
  cluster.run_for(1h);
  cluster.stop_random_faults();
  EXPECT_TRUE(has_all(cluster.trace(),
                      {"s cut ", " <-> ", "partition client -> ", "s link (", "s freeze ", "s crash restarts"}));
  EXPECT_EQ(cluster.trace().find("crash server"), std::string::npos);
  cluster.run_for(3min);
  EXPECT_LT(client.ping(*latest->address()).round_trip + client.ping(*server.address()).round_trip, 1ms);
}

}  // namespace

}  // namespace test
