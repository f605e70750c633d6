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

TEST_F(Refs, ASendWaitsForItsPeerUntilItsTimeout) {
  cluster.crash(server);
  cluster.run_for(1s);
  Strings ends;
  client.on_dead_letter([&](const rpcenv::DeadLetter& letter) { ends.emplace_back(to_string(letter.reason.code())); });
  const auto note = [&](const std::exception_ptr& error) {
    ends.emplace_back(error ? to_string(RpcError::from(error).code()) : "queued");
  };
  for (const std::chrono::seconds timeout : {5s, 60s}) {
    remote.send(bytes("any"), AskOptions(timeout).wait_for_peer(), note);
    remote.send(bytes("any"), AskOptions(timeout).wait_for_peer());
  }
  cluster.run_for(4s);
  EXPECT_THAT(ends, testing::IsEmpty());
  cluster.run_for(2s);
  EXPECT_THAT(ends, testing::ElementsAre("timeout", "timeout"));

  int handled = 0;
  cluster.start({.host = "server", .port = 7077}, [&](RpcEnv& env) {
    const auto sink = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
    sink->receive<Bytes>([&](const Message<Bytes>& /*message*/) { ++handled; });
    env.setup_endpoint("probe", sink);
  });
  cluster.run_for(5s);
  EXPECT_EQ(handled, 2);
  EXPECT_THAT(ends, testing::ElementsAre("timeout", "timeout", "queued"));
}

class Watches : public Simulated {
 protected:
  /// Watches a new endpoint of `env` from the client.
  rpcenv::WatchHandle watch_one_in(RpcEnv& env) {
    watched = serve(env, "watched", [](const Call& call) { call.reply(); });
    return watcher->watch(pass_to(client, watched), [this](const RpcError& why) { fired.push_back(why.code()); });
  }

  std::vector<ErrorCode> fired;
  RpcEndpointRef watched;
  const std::shared_ptr<rpcenv::RpcEndpoint> watcher = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(client);
  const RpcEndpointRef registered = client.setup_endpoint("watcher", watcher);
};

TEST_F(Watches, OneThatAnInterceptorRefusesStillFiresOnlyWhenTheProcessGoes) {
  RpcEnv& guarded = cluster.start({.interceptors = {[](auto& /*call*/) { throw std::runtime_error("no"); }}});
  watch_one_in(guarded);
  cluster.run_for(1min);
  EXPECT_THAT(fired, testing::IsEmpty());
  EXPECT_EQ(client.stats().endpoints.at(0).failures, 1);
  cluster.crash(guarded);
  cluster.run_for(10s);
  EXPECT_THAT(fired, testing::ElementsAre(ErrorCode::unreachable));
}

TEST_F(Watches, OneOutlastsALimitOfPeersAndADisconnect) {
  RpcEnv& full = cluster.start({.max_peers = 1});
  RpcEnv& other = cluster.start();
  other.ping(*full.address());
  watch_one_in(full);
  cluster.run_for(1min);
  other.shutdown();
  cluster.run_for(1min);
  full.disconnect(client.self(), "on purpose");
  cluster.run_for(1min);
  EXPECT_THAT(fired, testing::IsEmpty());
  full.stop(watched);
  cluster.run_for(1ms);
  EXPECT_THAT(fired, testing::ElementsAre(ErrorCode::endpoint_stopped));
}

TEST_F(Watches, OneThatIsCancelledDoesNotFire) {
  const rpcenv::WatchHandle watch = watch_one_in(server);
  cluster.run_for(1s);
  watch.cancel();
  EXPECT_EQ(client.stats().pending_asks, 0);
  server.stop(watched);
  cluster.run_for(1s);
  EXPECT_THAT(fired, testing::IsEmpty());
}

}  // namespace
}  // namespace test
