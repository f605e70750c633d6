// A group's rules for joining, restarting, replacing and ending, on the simulated clock.
#include <gmock/gmock.h>

#include "tests/simulation/simulated.h"

namespace test {
namespace {

using rpcenv::Worker;
using rpcenv::WorkerGroup;
using testing::ElementsAre;

class Groups : public Simulated {
 protected:
  // Each worker answers "index" after `delay`.
  rpcenv::Launchers launch(std::size_t count, std::chrono::nanoseconds delay = {}) {
    return cluster.launch(count, [this, delay](RpcEnv& env, const rpcenv::WorkerInfo& me) {
      starts.push_back(elapsed());
      if (is_broken) throw std::runtime_error("no disk");
      serve(env, "index", [&env, delay, index = me.index](const Call& call) {
        if (delay > 0s) env.sleep_sync(delay);
        call.reply(std::to_string(index));
      });
    });
  }
  rpcenv::WorkerOptions recording() {
    return {.on_joined = [this](const Worker& worker) { events.push_back("joined " + worker.peer().name()); },
            .on_left = [this](const Worker& /*worker*/, const RpcError& why) { events.emplace_back(why.what()); },
            .on_given_up = [this](std::size_t index,
                                  const RpcError& /*why*/) { events.push_back("given up " + std::to_string(index)); }};
  }
  rpcenv::EndpointStatus status() const {
    const auto endpoints = server.stats().endpoints;
    return std::ranges::find(endpoints, "rpcenv.workers", &rpcenv::EndpointStats::name)->status;
  }
  bool has_ended(const Worker& worker) const { return cluster.env_of(worker).await_termination(0s); }

  Strings events;
  std::vector<std::chrono::nanoseconds> starts;
  bool is_broken = false;
};

TEST_F(Groups, ACrashedWorkerIsStartedAgainAndItsRefsStayWithIt) {
  const WorkerGroup group(server, launch(2), recording());
  group.wait_sync(2);
  EXPECT_EQ(std::exchange(events, {}).size(), 2);
  const Worker old = group.members().at(1);
  cluster.crash(cluster.env_of(old));
  cluster.run_until_idle();
  EXPECT_THAT(events, ElementsAre("worker 'worker#1' has ended, killed by signal 9 (SIGKILL)", "joined worker#1"));
  EXPECT_EQ(ask_text(pass_to(client, group.members().at(1).ref("index")), "index"), "1");
  EXPECT_EQ(error_of([&] { ask_text(old.ref("index"), "index"); }).ran(), Ran::no);
  EXPECT_THAT(status().rows.at(0), ElementsAre("worker#1", "joined", "0", "1", events.at(0)));
  EXPECT_TRUE(has_all(trouble_of([&] { cluster.restart(cluster.env_of(old)); }), {"only its group"}));
}

TEST_F(Groups, AFrozenOrCutOffWorkerIsKilledBeforeTheNextStarts) {
  const WorkerGroup group(server, launch(1), recording());
  for (const bool is_frozen : {true, false}) {
    group.wait_sync(1);
    const Worker old = group.members().at(0);
    events.clear();
    is_frozen ? cluster.freeze(cluster.env_of(old)) : cluster.partition_one_way(cluster.env_of(old), server);
    cluster.run_until([&] { return !events.empty(); });
    EXPECT_TRUE(has_all(events.at(0), {"livenessTimeout"}));
    EXPECT_TRUE(has_ended(old));
    cluster.heal();
  }
  group.wait_sync(1);
}

TEST_F(Groups, APlaceBacksOffAndIsGivenUpAndAHopelessWaitFailsThen) {
  is_broken = true;
  const WorkerGroup group(server, launch(1), recording());
  EXPECT_TRUE(fails([&] { group.wait_sync(1, 50ms); }, ErrorCode::timeout, {"0 of 1 have joined", "no disk"}));
  EXPECT_TRUE(fails([&] { group.wait_sync(1, 1h); }, ErrorCode::unreachable, {"exit status 1", "no disk"}));
  ASSERT_EQ(starts.size(), 5);
  for (std::size_t i = 1; i < starts.size(); ++i) EXPECT_EQ((starts[i] - starts[i - 1]) / 100ms, 1 << (i - 1));
  EXPECT_LT(elapsed() - starts.back(), 100ms);
  cluster.run_until_idle();
  EXPECT_THAT(events, ElementsAre("given up 0"));
  EXPECT_EQ(status().problem, "it has given up on 1 of its 1 workers");
  EXPECT_FALSE(has_all(status().rows.at(0).back(), {"no disk"}));
}

TEST_F(Groups, OnlyFailuresInARowCount) {
  const WorkerGroup group(server, launch(1), {.max_failures = 2});
  const auto crash_after = [&](std::chrono::seconds life) {
    group.wait_sync(1);
    cluster.run_for(life);
    cluster.crash(cluster.env_of(group.members().at(0)));
    cluster.run_until_idle();
  };
  for (const std::chrono::seconds life : {1s, 11s, 11s, 1s, 11s, 1s}) crash_after(life);
  EXPECT_EQ(group.members().size(), 1);
  crash_after(1s);
  EXPECT_TRUE(fails([&] { group.wait_sync(1); }, ErrorCode::unreachable, {"SIGKILL"}));
}

TEST_F(Groups, AReplacementFailsNoAskThatWasMadeEvenIfThatStillWaitsInTheOutbox) {
  RpcEnv& driver = cluster.start({.name = "driver", .max_inbox_size = 64 << 10});
  WorkerGroup group(driver, launch(1, 10ms), recording());
  group.wait_sync(1);
  const Worker old = group.members().at(0);
  std::vector<std::future<rpcenv::AnyMessage>> replies(1000);
  for (auto& reply : replies) reply = begin_ask(old.ref("index"), bytes("index", std::string(100'000, 'x')));
  group.replace_sync(old);
  EXPECT_TRUE(has_ended(old));
  cluster.run_until_idle();
  for (auto& reply : replies) ASSERT_NO_THROW(reply.get());
  EXPECT_THAT(events, ElementsAre("joined worker#0", "worker 'worker#0' is being replaced", "joined worker#0"));
  group.replace_sync(old);
  EXPECT_EQ(starts.size(), 2);
}

TEST_F(Groups, AWorkerStaysIfNoSuccessorJoins) {
  WorkerGroup group(server, launch(1), recording());
  group.wait_sync(1);
  const Worker old = group.members().at(0);
  is_broken = true;
  EXPECT_TRUE(fails([&] { group.replace_sync(old); }, ErrorCode::unreachable, {"no disk"}));
  EXPECT_THAT(group.members(), ElementsAre(old));
  EXPECT_THAT(events, ElementsAre("joined worker#0"));
  is_broken = false;
  group.replace_sync(old);
  EXPECT_NE(group.members().at(0), old);
}

TEST_F(Groups, ARemovedWorkerEndsAndIsNotStartedAgain) {
  WorkerGroup group(server, launch(2));
  group.wait_sync(2);
  const std::vector<Worker> before = group.members();
  group.remove(0);
  cluster.run_until_idle();
  EXPECT_TRUE(has_ended(before[0]));
  EXPECT_THAT(group.members(), ElementsAre(before[1]));
  EXPECT_TRUE(fails([&] { group.wait_sync(2); }, ErrorCode::unreachable, {"at most 1"}));
  EXPECT_TRUE(fails([&] { group.wait_sync(3); }, ErrorCode::invalid_argument));
  EXPECT_TRUE(fails([&] { group.remove(2); }, ErrorCode::invalid_argument));
}

TEST_F(Groups, ItsEndFinishesTheWorkersBacklogsAndKillsOnlyOneThatIsStuck) {
  std::optional<WorkerGroup> group(std::in_place, server, launch(2, 1s), recording());
  group->wait_sync(2);
  const std::vector<Worker> workers = group->members();
  std::vector<std::future<rpcenv::AnyMessage>> replies(20);
  for (auto& reply : replies) reply = begin_ask(workers[0].ref("index"), bytes("index"));
  cluster.freeze(cluster.env_of(workers[1]));
  group.reset();
  cluster.run_until_idle();
  for (auto& reply : replies) EXPECT_NO_THROW(reply.get());
  EXPECT_TRUE(has_all(cluster.trace(), {"crash worker#1"}));
  EXPECT_FALSE(has_all(cluster.trace(), {"crash worker#0"}));
  EXPECT_TRUE(has_ended(workers[0]) && has_ended(workers[1]));
  EXPECT_EQ(events.size(), 2);
  EXPECT_EQ(server.stats().endpoints.size(), 1);
}

TEST_F(Groups, WorkersEndWithADriverThatShutsDownCrashesOrFreezes) {
  for (int way = 0; way < 3; ++way) {
    RpcEnv& driver = cluster.start({.name = "driver"});
    const WorkerGroup group(driver, launch(3));
    group.wait_sync(3);
    const std::vector<Worker> workers = group.members();
    way == 0 ? driver.shutdown() : way == 1 ? cluster.crash(driver) : cluster.freeze(driver);
    cluster.run_for(way == 2 ? 1min : 1s);
    for (const Worker& worker : workers) EXPECT_TRUE(has_ended(worker)) << way;
    cluster.resume(driver);
    cluster.run_until_idle();
    EXPECT_EQ(error_of([&] { group.wait_sync(3); }).code(), way == 2 ? ErrorCode::unknown : ErrorCode::env_stopped);
  }
}

TEST_F(Groups, CallbacksRunInTheInboxOfTheEndpointThatMadeItWhichMayBlockOnIt) {
  std::optional<WorkerGroup> group;
  const RpcEndpointRef owner = serve(server, "run", [&](const Call& call) {
    group.emplace(server, launch(1), recording());
    group->wait_sync(1);
    group->replace_sync(group->members().at(0));
    events.emplace_back("handler");
    call.reply();
  });
  ask_text(owner, "run");
  group->wait_sync(1);
  EXPECT_LT(elapsed(), 1s);
  EXPECT_THAT(events, ElementsAre("handler", "joined worker#0", testing::_, "joined worker#0"));
}

TEST_F(Groups, OneThatIsAMemberOfAnEndpointEndsWithThatAtAShutdown) {
  struct Owner final : rpcenv::ThreadSafeRpcEndpoint {
    Owner(RpcEnv& env, rpcenv::Launchers given, std::vector<Worker>& joined)
        : ThreadSafeRpcEndpoint(env), launchers(std::move(given)), workers(joined) {}
    void on_start() override {
      group.emplace(env(), launchers,
                    rpcenv::WorkerOptions{.on_joined = [this](const Worker& worker) { workers.push_back(worker); }});
    }
    rpcenv::Launchers launchers;
    std::vector<Worker>& workers;
    std::optional<WorkerGroup> group;
  };
  std::vector<Worker> workers;
  server.setup_endpoint("owner", std::make_shared<Owner>(server, launch(2), workers));
  cluster.run_until([&] { return workers.size() == 2; });
  server.shutdown();
  EXPECT_TRUE(server.await_termination(1s));
  EXPECT_TRUE(has_ended(workers[0]) && has_ended(workers[1]));
}

TEST_F(Groups, ACallbackMayThrowOrDestroyItsGroup) {
  std::optional<WorkerGroup> group;
  int joins = 0;
  group.emplace(server, launch(3), rpcenv::WorkerOptions{.on_joined = [&](const Worker& /*worker*/) {
                  if (++joins == 1) throw std::runtime_error("careless");
                  group.reset();
                }});
  cluster.run_until_idle();
  EXPECT_EQ(joins, 2);
  EXPECT_TRUE(has_all(cluster.trace(), {"careless"}));
}

TEST_F(Groups, WorkerAndDriverCallAndWatchEachOtherByName) {
  const WorkerGroup group(server, cluster.launch(1, [this](RpcEnv& env, const rpcenv::WorkerInfo& me) {
    events.push_back(ask_text(me.driver_ref("probe"), "echo", "hello"));
    serve(env, "name", [](const Call& call) { call.reply(); });
  }));
  group.wait_sync(1);
  const Worker worker = group.members().at(0);
  probe.endpoint->watch(worker.ref("name"),
                        [this](const RpcError& why) { events.emplace_back(to_string(why.code())); });
  cluster.run_for(1s);
  EXPECT_THAT(events, ElementsAre("hello"));
  cluster.env_of(worker).stop(pass_to(cluster.env_of(worker), worker.ref("name")));
  cluster.run_for(1s);
  EXPECT_THAT(events, ElementsAre("hello", "endpoint_stopped"));
}

TEST_F(Groups, OneTicketAdmitsOneProcessAndFewLaunchesRunAtOnce) {
  // It starts each of its first processes twice, and the rest not at all.
  struct Odd final : rpcenv::Launcher {
    Kill start(Launch launch) override {
      if (++launches > 1) return [launch] { launch.on_end("killed", ""); };
      Launch copy = launch;
      copy.on_end = [this](const std::string& /*how*/, std::string output) { refusal = std::move(output); };
      Kill kill = real[0]->start(launch);
      later = [this, copy] { real[1]->start(copy); };
      return kill;
    }
    bool leaves_machine() const override { return false; }
    rpcenv::Launchers real;
    std::function<void()> later;
    int launches = 0;
    std::string refusal;
  };
  const auto odd = std::make_shared<Odd>();
  odd->real = launch(2);
  const WorkerGroup group(server, rpcenv::Launchers(20, odd), {.max_failures = 1});
  group.wait_sync(1);
  odd->later();
  cluster.run_for(1s);
  EXPECT_TRUE(has_all(odd->refusal, {"token is spent"}));
  EXPECT_EQ(odd->launches, 1 + 8);
  EXPECT_TRUE(
      fails([&] { group.wait_sync(20); }, ErrorCode::unreachable, {"not connected within 120s", "join_timeout"}));
}

TEST(GroupsUnderFaults, CallbacksAlternateAndEveryPlaceIsFilledInTheEnd) {
  sim::run_seeds(
      [](sim::Cluster& cluster) {
        constexpr std::size_t size = 4;
        std::array<std::optional<Worker>, size> known;
        const auto on_joined = [&](const Worker& worker) {
          EXPECT_FALSE(std::exchange(known.at(worker.index()), worker));
        };
        const auto on_left = [&](const Worker& worker, const RpcError& /*why*/) {
          EXPECT_EQ(std::exchange(known.at(worker.index()), std::nullopt), worker);
        };
        std::vector<RpcEnv*> envs;
        {
          WorkerGroup group(
              cluster.start({.name = "driver"}),
              cluster.launch(size, [&](RpcEnv& env, const rpcenv::WorkerInfo& /*me*/) { envs.push_back(&env); }),
              {.on_joined = on_joined, .on_left = on_left, .max_failures = 1000});
          for (int round = 0; round < 20; ++round) {
            const std::vector<Worker> members = group.members();
            if (!members.empty())
              group.replace(members[cluster.random(members.size())], {}, [](const std::exception_ptr&) {});
            cluster.run_for(std::chrono::microseconds(1U << cluster.random(26)));
          }
          if (cluster.random(2) == 0) {
            cluster.stop_random_faults();
            cluster.run_for(10min);
            group.wait_sync(size, 1s);
            for (const Worker& worker : group.members()) EXPECT_EQ(known.at(worker.index()), worker);
          }
        }
        for (RpcEnv* env : envs) EXPECT_TRUE(env->await_termination(0s));
      },
      {.faults = sim::RandomFaults{.interval = 2s}, .has_failed = testing::Test::HasFailure});
}

}  // namespace
}  // namespace test
