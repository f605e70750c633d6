#include <gmock/gmock.h>

#include "tests/simulation/simulated.h"

namespace test {
namespace {

using testing::ElementsAre;

struct Waits : Simulated {
  Waits() : Simulated({.max_inbox_size = 1024, .dispatcher_threads = 1}) {}

  const RpcEndpointRef slow = pass_to(client, serve(server, "slow", [this](const Call& call) {
                                        server.sleep_sync(1h);
                                        call.reply("done");
                                      }));
};

TEST_F(Waits, ASlowHandlerIsWarnedOfAndNotTakenForDeath) {
  EXPECT_EQ(ask_text(slow, "slow", "", 2h), "done");
  EXPECT_THAT(probe->events.rest(), ElementsAre("connected client"));
  EXPECT_TRUE(has_all(cluster.trace(), {"warning: endpoint 'slow' has been running Bytes(slow) for 10s"}));
}

TEST_F(Waits, TimeoutsOnAConnectionNameTheStageAndTheSetting) {
  EXPECT_TRUE(fails([&] { ask_text(slow, "slow"); }, ErrorCode::timeout,
                    {"120s (spark.rpc.askTimeout)", "reply", "'server'", "'slow'"}));
  for (int i = 0; i < 2; ++i) slow.send(number(i, 300'000));
  const RpcError queued = error_of([&] { ask_text(slow, "slow"); });
  EXPECT_TRUE(is_error(queued, ErrorCode::timeout, {"outbox", "'server'"}));
  EXPECT_EQ(queued.ran(), Ran::no);
  EXPECT_EQ(elapsed(), 4min);
}

}  // namespace

}  // namespace test
