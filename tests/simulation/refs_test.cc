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

TEST_F(Refs, APinnedOneReachesNoSuccessorEvenWhenForwarded) {
  const RpcEndpointRef plain = serve(server, "name", [](const Call& call) { call.reply("old"); });
  const std::vector pinned{plain.pinned(), pass_to(client, plain).pinned(), pass_to(client, plain.pinned())};
  for (const RpcEndpointRef& ref : pinned) EXPECT_EQ(ask_text(ref, "name", "", AskOptions().header("a", "b")), "old");
  server.stop(plain);
  const RpcEndpointRef next = serve(server, "name", [](const Call& call) { call.reply("new"); });
  int dead_letters = 0;
  server.on_dead_letter([&](const rpcenv::DeadLetter& letter) {
    dead_letters += letter.reason.code() == ErrorCode::endpoint_stopped ? 1 : 0;
  });
  for (const RpcEndpointRef& ref : pinned) {
    const RpcError error = error_of([&] { ask_text(ref, "name"); });
    EXPECT_TRUE(is_error(error, ErrorCode::endpoint_stopped, {"pinned"}));
    EXPECT_EQ(error.ran(), Ran::no);
    ref.send(bytes("name"));
  }
  cluster.run_until_idle();
  EXPECT_EQ(dead_letters, 3);
  EXPECT_EQ(ask_text(next.pinned(), "name"), "new");
  EXPECT_NE(next.pinned(), plain.pinned());
  EXPECT_EQ(pinned[1], pinned[2]);
}

TEST_F(Refs, APinnedOneDoesNotFollowARestartOrFailOver) {
  const auto set_up = [](RpcEnv& env) { serve(env, "name", [](const Call& call) { call.reply("here"); }); };
  RpcEnv& first = cluster.start({.host = "first", .port = 1}, set_up);
  cluster.start({.host = "second", .port = 1}, set_up);
  const RpcEndpointRef plain = client.setup_endpoint_ref("spark://name@first:1");
  const RpcEndpointRef several = client.setup_endpoint_ref("spark://name@first:1,second:1");
  const std::vector pinned{plain.pinned(), several.pinned(), pass_to(server, plain.pinned())};
  RpcEnv& again = cluster.restart(first);
  cluster.run_for(1s);
  for (const RpcEndpointRef& ref : {pinned[0], pinned[1], pinned[2], pass_to(again, pinned[0])}) {
    const RpcError error = error_of([&] { ask_text(ref, "name"); });
    EXPECT_TRUE(is_error(error, ErrorCode::peer_lost, {"pinned", "another has its address"}));
    EXPECT_EQ(error.ran(), Ran::no);
  }
  EXPECT_EQ(ask_text(plain, "name"), "here");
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
