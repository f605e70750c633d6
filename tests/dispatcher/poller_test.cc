#include "dispatcher/runtime/poller.h"

#include <gtest/gtest.h>

namespace rpcenv {
namespace {

using namespace std::chrono_literals;

// How many of a hundred waits, `gap` apart, poll.
int polls(Poller& poller, TimePoint& time, Duration gap) {
  int count = 0;
  for (int i = 0; i < 100; ++i) count += poller.begin(time += gap) ? 1 : 0;
  return count;
}

TEST(Poller, PollsOnlyWhileTrafficIsDenseAndOnlyUpToItsLimit) {
  Poller poller(50us);
  TimePoint time = real_now();
  EXPECT_EQ(polls(poller, time, 10ms), 0);
  EXPECT_GT(polls(poller, time, 30us), 90);
  EXPECT_TRUE(poller.resume(time + 40us));
  EXPECT_FALSE(poller.resume(time + 60us));
  EXPECT_EQ(polls(poller, time, 10ms), 0);
}

TEST(Poller, GoesOnPollingForAThreadThatWorksLongBetweenBriefWaits) {
  Poller poller(50us);
  TimePoint time = real_now();
  polls(poller, time, 30us);
  for (int i = 0; i < 100; ++i) {
    poller.succeed();
    ASSERT_TRUE(poller.begin(time += 1ms));
  }
  EXPECT_FALSE(poller.resume(time + 60us));
  EXPECT_EQ(polls(poller, time, 1ms), 0);
}

TEST(Poller, PollsOnceInSparseTrafficWhenMoreIsExpected) {
  Poller poller(50us);
  TimePoint time = real_now();
  Poller::expect_more();
  EXPECT_EQ(polls(poller, time, 10ms), 1);
}

TEST(Poller, StopsForAWhileOnceOtherWorkWantsTheCore) {
  Poller poller(50us);
  TimePoint time = real_now();
  int long_yields = 0;
  for (; long_yields < 100 && polls(poller, time, 30us) > 0; ++long_yields) poller.resume(time += 4ms);
  EXPECT_LT(long_yields, 6);
  time += 2s;
  EXPECT_GT(polls(poller, time, 30us), 90);
}

TEST(Poller, GoesOnThroughLongYieldsThatItsSavingsPayFor) {
  Poller poller(50us);
  TimePoint time = real_now();
  for (int pause = 0; pause < 50; ++pause) {
    ASSERT_GT(polls(poller, time, 30us), 90);
    for (int i = 0; i < 1000; ++i) {
      poller.begin(time += 30us);
      poller.succeed();
    }
    poller.resume(time += 4ms);
  }
}

TEST(Poller, WithNoLimitNeverLooks) {
  Poller poller(0us);
  for (int i = 0; i < 100; ++i) EXPECT_FALSE(poller.poll([] { return true; }));
}

}  // namespace
}  // namespace rpcenv
