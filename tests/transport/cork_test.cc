#include "transport/flow/cork.h"

#include <gtest/gtest.h>

#include "tests/support/probe.h"

namespace test {
namespace {

using rpcenv::Cork;

void count(Cork& cork, std::size_t messages) {
  for (std::size_t i = 0; i < messages; ++i) cork.count(100);
}

TEST(Cork, NeverHoldsOneSideOfAConversation) {
  Cork cork;
  for (int round = 0; round < 100; ++round) {
    count(cork, 3);
    EXPECT_EQ(cork.held_bytes(), 0U);
    cork.on_batch_taken();
    EXPECT_EQ(cork.begin_hold(true), 0us);
  }
}

TEST(Cork, NeverHoldsALoneMessage) {
  Cork cork;
  for (int round = 0; round < 100; ++round) {
    count(cork, 1);
    EXPECT_EQ(cork.held_bytes(), 0U);
    cork.on_batch_taken();
    for (auto hold = cork.begin_hold(false); hold > 0us; hold = cork.begin_hold(false)) {
      EXPECT_EQ(hold, Cork::shortest);
      cork.end_hold();
    }
  }
}

TEST(Cork, HoldsABurstForLongerAsItGoesOnButNotAFullBatch) {
  Cork cork;
  for (const auto expected : {30us, 60us, 120us, 240us, 480us, 480us}) {
    count(cork, 300);
    cork.on_batch_taken();
    EXPECT_EQ(cork.begin_hold(true), expected);
  }
  count(cork, 600);
  EXPECT_EQ(cork.held_bytes(), 60'000U);
  count(cork, 100);
  EXPECT_EQ(cork.held_bytes(), 0U);
  EXPECT_TRUE(cork.is_full());
}

TEST(Cork, LetsGoOnceTheBurstSlows) {
  Cork cork;
  for (int i = 0; i < 5; ++i) {
    count(cork, 300);
    cork.begin_hold(false);
  }
  count(cork, 200);
  EXPECT_EQ(cork.begin_hold(false), 0us);
  EXPECT_EQ(cork.held_bytes(), 0U);
}

// No ping comes in time to push them out.
TEST(Cork, TheLastSendsOfABurstArriveWithNothingBehindThem) {
  Pair pair({.liveness_timeout = 1h}, {.liveness_timeout = 1h});
  const RpcEndpointRef ref = pair.look_up();
  for (const std::int64_t burst : {1, 15, 16, 17, 100, 500, 1, 5000, 40, 2}) {
    for (std::int64_t i = 0; i < burst; ++i) ref.send_sync(number(i));
    for (std::int64_t i = 0; i < burst; ++i) ASSERT_EQ(pair.probe->numbers.next(), i);
  }
}

}  // namespace
}  // namespace test
