#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#include <gmock/gmock.h>

#include "tests/simulation/simulated.h"

namespace test {
namespace {

namespace asio = boost::asio;
using testing::ElementsAre;

struct Timers : Simulated {
  void note() { times.push_back(std::chrono::round<std::chrono::milliseconds>(elapsed()).count()); }
  auto note_outcome() {
    return [this](const std::exception_ptr& error) {
      note();
      outcomes.emplace_back(error ? to_string(RpcError::from(error).code()) : "slept");
    };
  }

  std::vector<std::int64_t> times;
  Strings outcomes;
};

TEST_F(Timers, SleepsEndAtTheirTimeAndAreNoAsks) {
  for (const auto length : {30ms, -5ms, 0ms, 10ms}) server.sleep(length, note_outcome());
  EXPECT_EQ(server.stats().pending_asks, 0);
  server.sleep_sync(1s);
  EXPECT_THAT(times, ElementsAre(0, 0, 10, 30));
  EXPECT_EQ(outcomes, Strings(4, "slept"));
  EXPECT_EQ(elapsed(), 1s);
}

TEST_F(Timers, SleepsThatAreOverdueEndInOrder) {
  probe.endpoint->executor().execute([this] {
    for (const int length : {5, 1, 4, 7, 2, 6, 3})
      server.sleep(1s * length, [this, length](const std::exception_ptr&) { times.push_back(length); });
  });
  cluster.run_for(0s);
  cluster.freeze(server);
  cluster.run_for(10s);
  cluster.resume(server);
  cluster.run_until_idle();
  EXPECT_THAT(times, ElementsAre(1, 2, 3, 4, 5, 6, 7));
}

TEST_F(Timers, ASleepFailsWhenItIsCancelledOrItsEndpointOrEnvStops) {
  asio::cancellation_signal signal;
  server.sleep(1h, asio::bind_cancellation_slot(signal.slot(), note_outcome()));
  probe.endpoint->executor().execute([this] { server.sleep(1h, note_outcome()); });
  server.sleep(std::chrono::hours::max(), note_outcome());
  signal.emit(asio::cancellation_type::terminal);
  cluster.run_for(1s);
  probe.endpoint->stop();
  cluster.run_for(1s);
  server.shutdown();
  server.await_termination();
  server.sleep(1ms, note_outcome());
  cluster.run_until_idle();
  EXPECT_THAT(outcomes, ElementsAre("cancelled", "cancelled", "env_stopped", "env_stopped"));
  EXPECT_THAT(times, ElementsAre(0, 1000, 2000, 2000));
  EXPECT_TRUE(server.stats().failed_asks.empty());
}

TEST_F(Timers, EveryKeepsItsRhythmLeavesOutWhatItMissesAndSurvivesAThrow) {
  const rpcenv::PeriodicTask task = probe.endpoint->every(1s, [this] {
    note();
    if (times.size() == 2) server.sleep_sync(2500ms);
    if (times.size() == 3) throw std::runtime_error("thrown");
  });
  cluster.run_for(7500ms);
  task.cancel();
  cluster.run_for(1min);
  task.cancel();
  EXPECT_THAT(times, ElementsAre(1000, 2000, 5000, 6000, 7000));
  EXPECT_THAT(probe->life.rest(), ElementsAre("start", "error: thrown"));
  EXPECT_TRUE(fails([&] { probe.endpoint->every(0s, [] {}); }, ErrorCode::invalid_argument, {"period"}));
}

TEST_F(Timers, EveryWaitsForItsCoroutineAndEndsWithItsEndpoint) {
  const auto kept = std::make_shared<int>();
  probe.endpoint->every(1s, [this, kept]() -> asio::awaitable<void> {
    note();
    co_await server.sleep(1500ms, asio::use_awaitable);
  });
  cluster.run_for(5500ms);
  probe.endpoint->stop();
  cluster.run_for(1min);
  EXPECT_THAT(times, ElementsAre(1000, 3000, 5000));
  EXPECT_THAT(probe->life.rest(), ElementsAre("start", "stop"));
  EXPECT_EQ(kept.use_count(), 1);
}

TEST(RealTimers, FollowTheSteadyClockAndBeginWithTheEndpoint) {
  RpcEnv env;
  Probe probe(env);
  probe.endpoint->every(1ms, [&] { probe->life.push("tick"); });
  const auto start = std::chrono::steady_clock::now();
  env.sleep(20ms, asio::use_future).get();
  EXPECT_GE(env.now() - start, 20ms);
  probe.start();
  EXPECT_THAT(probe->life.next(3), ElementsAre("start", "tick", "tick"));
}

}  // namespace

}  // namespace test
