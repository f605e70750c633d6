// Refs, watches and events, as endpoints and peers come and go.
#include <gmock/gmock.h>

#include "tests/simulation/simulated.h"

namespace test {
namespace {

using Refs = Simulated;

TEST_F(Refs, AStaleOneDoesNotStopTheSuccessor) {
  const RpcEndpointRef stale = serve(server, "name", [](const Call& call) { call.reply("old"); });
  server.stop(stale);
  serve(server, "name", [](const Call& call) { call.reply("new"); });
  server.stop(stale);
  EXPECT_EQ(ask_text(stale, "name"), "new");
}

}  // namespace
}  // namespace test
