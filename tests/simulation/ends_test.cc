// A stop or a shutdown finishes the accepted work, and gives up only on what has stopped moving.
#include <boost/asio/use_awaitable.hpp>
#include <gmock/gmock.h>

#include "tests/simulation/simulated.h"
#include "tests/support/streamer.h"

namespace test {
namespace {

/// An endpoint that lists what it is told.
struct Listener final : rpcenv::ThreadSafeRpcEndpoint {
  using ThreadSafeRpcEndpoint::ThreadSafeRpcEndpoint;

  void on_stopping() override {
    told.emplace_back("stopping");
    when_stopping();
  }
  void on_stop() override {
    told.emplace_back("stop");
    when_stopped();
  }

  Strings told;
  std::function<void()> when_stopping = [] {};
  std::function<void()> when_stopped = [] {};
};

boost::asio::awaitable<void> pass_on(RpcEndpointRef next, Message<Bytes> record) {
  co_await next.ask(record, boost::asio::use_awaitable);
}

class CleanEnd : public Simulated {
 protected:
  explicit CleanEnd(RpcConf conf = {}) : Simulated(std::move(conf)) {
    for (RpcEnv* env : {&server, &client})
      env->on_dead_letter([this](const rpcenv::DeadLetter& letter) { dead.push_back(letter.reason); });
  }

  /// An endpoint that takes `time` for each one-way message and ask, and counts them in `stored`.
  RpcEndpointRef start_store(RpcEnv& env, std::chrono::milliseconds time, const std::string& name = "store") {
    const auto store = std::make_shared<rpcenv::IsolatedThreadSafeRpcEndpoint>(env);
    const auto work = [this, &env, time] {
      env.sleep_sync(time);
      ++stored;
    };
    store->receive<Bytes>([work](const Message<Bytes>& /*record*/) { work(); });
    store->receive_and_reply<Bytes>([work](const auto& /*record*/, const Call& call) {
      work();
      call.reply();
    });
    return env.setup_endpoint(name, store);
  }

  /// Returns how long it takes.
  std::chrono::nanoseconds shut_down(RpcEnv& env) {
    const auto start = cluster.now();
    env.shutdown();
    env.await_termination();
    return cluster.now() - start;
  }

  int stored = 0;
  std::vector<RpcError> dead;
  const std::shared_ptr<Listener> front = std::make_shared<Listener>(server);
};

/// Its tests hold for the stop of `front`, and for the shutdown of its env.
class EitherEnd : public CleanEnd, public testing::WithParamInterface<bool> {
 protected:
  void begin_end() { GetParam() ? server.shutdown() : front->stop(); }

  /// Returns how long it takes.
  std::chrono::nanoseconds await_stop() {
    const auto start = cluster.now();
    cluster.run_until([this] { return !front->told.empty() && front->told.back() == "stop"; });
    const auto took = cluster.now() - start;
    cluster.run_for(1s);
    return took;
  }

  RpcEndpointRef start_front() { return pass_to(client, server.setup_endpoint("front", front)); }
};

INSTANTIATE_TEST_SUITE_P(Ends, EitherEnd, testing::Bool(),
                         [](const auto& info) { return info.param ? "shutdown" : "stop"; });

TEST_P(EitherEnd, FinishesCoroutinesAndCallbacksWhoseCallsTakeFarLongerThanTheTimeout) {
  const RpcEndpointRef remote_store = pass_to(server, start_store(cluster.start(), 1s));
  const RpcEndpointRef local_store = start_store(server, 1s);
  front->receive("remote", std::bind_front(pass_on, remote_store));
  front->receive("local", std::bind_front(pass_on, local_store));
  front->receive("twice", [&](const Message<Bytes>& record) {
    remote_store.ask(record, [&, record](const std::exception_ptr& /*error*/, const auto& /*reply*/) {
      local_store.ask(record, [](const std::exception_ptr& /*error*/, const auto& /*reply*/) {});
    });
  });
  const RpcEndpointRef ref = start_front();
  for (int i = 0; i < 20; ++i) {
    for (const char* method : {"remote", "local", "twice"}) ref.send(bytes(method));
  }
  cluster.run_for(100ms);
  begin_end();
  EXPECT_GT(await_stop(), 30s);
  EXPECT_EQ(stored, 80);
  EXPECT_THAT(dead, testing::IsEmpty());
}

TEST_P(EitherEnd, WaitsForAnUnansweredCallAndForCallsWithinItFromAnyThread) {
  const RpcEndpointRef store = pass_to(server, start_store(cluster.start(), 1s));
  std::optional<Call> kept;
  front->receive_and_reply("keep", [&](const auto& /*request*/, const Call& call) { kept = call; });
  auto reply = begin_ask(start_front(), bytes("keep"));
  cluster.run_until([&] { return kept.has_value(); });
  begin_end();
  cluster.run_for(2s);
  EXPECT_THAT(front->told, testing::ElementsAre("stopping"));
  kept->reply(store.ask_sync(bytes("any"), AskOptions().within(*kept)));
  EXPECT_LT(await_stop(), 100ms);
  EXPECT_NO_THROW(reply.get());
}

TEST_P(EitherEnd, DoesNotWaitForACallThatItsAskerHasGivenUp) {
  std::vector<Call> kept;
  front->receive_and_reply("keep", [&](const auto& /*request*/, const Call& call) { kept.push_back(call); });
  const RpcEndpointRef ref = start_front();
  EXPECT_TRUE(fails([&] { ask_text(ref, "keep", "", 1s); }, ErrorCode::timeout));
  auto expiring = begin_ask(ref, bytes("keep"), 1s);
  cluster.run_for(10ms);
  begin_end();
  EXPECT_LT(await_stop(), 1100ms);
}

TEST_P(EitherEnd, FinishesAnOpenStream) {
  const Streamer streamer(*front);
  const auto stream = start_front().open_stream(series(1000, 10'000));
  EXPECT_TRUE(stream.read_sync());
  begin_end();
  cluster.run_for(1s);
  std::int64_t read = 1;
  stream.end_writes();
  read_series(stream, read);
  EXPECT_EQ(read, 1000);
  EXPECT_LT(await_stop(), 100ms);
}

TEST_P(EitherEnd, CallsOnStoppingBeforeTheBacklogAndLetsItsCallsWork) {
  const RpcEndpointRef master = pass_to(server, start_store(cluster.start(), 1s));
  std::vector<Call> subscribers;
  front->receive_and_reply("poll", [&](const auto& /*request*/, const Call& call) { subscribers.push_back(call); });
  front->receive("work", [&](const Message<Bytes>& /*message*/) {
    server.sleep_sync(100ms);
    front->told.emplace_back("work");
  });
  front->when_stopping = [&] {
    subscribers.clear();
    master.ask(bytes("leave"), [](const std::exception_ptr& /*error*/, const auto& /*reply*/) {});
  };
  const RpcEndpointRef ref = start_front();
  auto poll = begin_ask(ref, bytes("poll"));
  for (int i = 0; i < 3; ++i) ref.send(bytes("work"));
  cluster.run_for(50ms);
  begin_end();
  EXPECT_LT(await_stop(), 2s);
  EXPECT_THAT(front->told, testing::ElementsAre("work", "stopping", "work", "work", "stop"));
  EXPECT_EQ(stored, 1);
  EXPECT_TRUE(is_error(failure_of(poll), ErrorCode::no_reply));
}

TEST_P(EitherEnd, EndsBackgroundWorkAtOnce) {
  const RpcEndpointRef store = pass_to(server, start_store(cluster.start(), 1min));
  front->spawn(pass_on(store, bytes("slow")));
  front->every(1s, [] {});
  start_front();
  cluster.run_for(100ms);
  begin_end();
  EXPECT_LT(await_stop(), 100ms);
}

TEST_P(EitherEnd, GivesUpAfterTheTimeoutAndMakesADeadLetterOfAnAbandonedMessage) {
  const RpcEndpointRef quick = start_store(server, 100ms);
  front->receive("forever", [&](Message<Bytes> record) -> boost::asio::awaitable<void> {
    for (;;) co_await pass_on(quick, record);
  });
  start_front().send(bytes("forever"));
  cluster.run_for(1s);
  begin_end();
  EXPECT_THAT(await_stop(), testing::AllOf(testing::Ge(5s), testing::Lt(6s)));
  ASSERT_EQ(dead.size(), 1);
  EXPECT_TRUE(is_error(dead[0], ErrorCode::endpoint_stopped));
  EXPECT_EQ(dead[0].ran(), Ran::yes);
}

TEST_P(EitherEnd, LosesNoReplyOfItsBacklog) {
  const auto block = bytes("", std::string(mib, 'x'));
  front->receive_and_reply("get", [&](const auto& /*request*/, const Call& call) { call.reply(block); });
  const RpcEndpointRef ref = start_front();
  cluster.set_link(server, client, {1ms, 50 * mib});
  int answered = 0;
  for (int i = 0; i < 700; ++i)
    ref.ask(bytes("get"), [&](const std::exception_ptr& error, const auto& /*reply*/) { answered += error ? 0 : 1; });
  cluster.run_for(100ms);
  begin_end();
  await_stop();
  cluster.run_for(5s);
  EXPECT_EQ(answered, 700);
}

TEST_F(CleanEnd, AShutdownFlushesForAsLongAsASlowEndpointWorks) {
  // The second is too slow to give credit once in each timeout.
  for (const auto& [size, count, time] : {std::tuple(mib, 80, 200ms), {10'000, 4000, 400ms}}) {
    RpcEnv& sender = cluster.start({.client_mode = true});
    const RpcEndpointRef ref = pass_to(sender, start_store(server, time, "store" + std::to_string(size)));
    const auto block = bytes("", std::string(size, 'x'));
    stored = 0;
    for (int i = 0; i < count; ++i) ref.send_sync(block);
    shut_down(sender);
    cluster.run_until_idle();
    EXPECT_EQ(stored, count);
  }
}

TEST_F(CleanEnd, AShutdownFinishesLocalSendsAlongAChainAndTakesNoNewOnes) {
  const RpcEndpointRef store = start_store(server, 200ms);
  front->receive<Bytes>([&](const Message<Bytes>& record) { store.send_sync(record); });
  const RpcEndpointRef ref = server.setup_endpoint("front", front);
  const auto block = bytes("", std::string(mib, 'x'));
  for (int i = 0; i < 150; ++i) ref.send_sync(block);
  server.shutdown();
  ref.send(block);
  server.await_termination();
  EXPECT_EQ(stored, 150);
  ASSERT_EQ(dead.size(), 1);
  EXPECT_TRUE(is_error(dead[0], ErrorCode::env_stopped));
}

TEST_F(CleanEnd, AShutdownEndsAnEndlessChainOfLocalSends) {
  front->receive<Bytes>([&](const Message<Bytes>& record) {
    server.sleep_sync(10ms);
    front->self().send(record);
  });
  server.setup_endpoint("front", front).send(bytes("again"));
  EXPECT_LT(shut_down(server), 6s);
}

TEST_F(CleanEnd, AConcurrentEndpointMayAskItselfWhileItsEnvShutsDown) {
  const auto endpoint = std::make_shared<rpcenv::IsolatedRpcEndpoint>(server, 2);
  endpoint->receive_and_reply("inner", [](const auto& /*request*/, const Call& call) { call.reply("done"); });
  endpoint->receive_and_reply("outer", [&](const auto& /*request*/, const Call& call) {
    server.sleep_sync(1s);
    call.reply(ask_text(endpoint->self(), "inner"));
  });
  auto reply = begin_ask(pass_to(client, server.setup_endpoint("both", endpoint)), bytes("outer"));
  cluster.run_for(100ms);
  EXPECT_LT(shut_down(server), 2s);
  cluster.run_until_idle();
  EXPECT_EQ(data_of(reply.get().as<Bytes>()), "done");
}

TEST_F(CleanEnd, WhatIsUnderWayIsHandledOrRefusedAsNotRun) {
  cluster.set_link(server, client, {100ms});
  remote.send(number(7));
  auto crossing = begin_ask(remote, number(8));
  shut_down(server);
  cluster.run_until_idle();
  EXPECT_THAT(probe->numbers.rest(), testing::ElementsAre(7));
  const RpcError error = failure_of(crossing);
  EXPECT_TRUE(is_error(error, ErrorCode::peer_stopped));
  EXPECT_EQ(error.ran(), Ran::no);
}

TEST_F(CleanEnd, ARefReachesTheSuccessorWhileTheOldEnvStillFinishes) {
  auto slow = begin_ask(pass_to(client, start_store(server, 3s)), bytes("slow"));
  cluster.run_for(10ms);
  server.shutdown();
  cluster.run_for(10ms);
  EXPECT_TRUE(fails([&] { ask_text(remote, "echo"); }, ErrorCode::peer_stopped));
  serve(cluster.start({.host = "server", .port = 7077}), "probe", [](const Call& call) { call.reply("new"); });
  EXPECT_EQ(ask_text(remote, "probe"), "new");
  EXPECT_FALSE(server.await_termination(1s));
  EXPECT_TRUE(server.await_termination(3s));
  cluster.run_until_idle();
  EXPECT_NO_THROW(slow.get());
}

TEST(CleanEnds, AFlushReachesAConnectedPeerByAnAddressThatItHasYetToDial) {
  sim::run_seeds(
      [](sim::Cluster& cluster) {
        int handled = 0;
        const auto set_up = [&](RpcEnv& env) {
          const auto sink = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
          sink->receive<Bytes>([&](const Message<Bytes>& /*message*/) { ++handled; });
          env.setup_endpoint("sink", sink);
        };
        RpcEnv& sender = cluster.start();
        RpcEnv& first = cluster.start({.host = "sink", .port = 1}, set_up);
        const RpcEndpointRef ref = pass_to(sender, first.setup_endpoint_ref(*first.address(), "sink"));
        cluster.restart(first).ping(*sender.address());
        const auto last = std::make_shared<Listener>(sender);
        last->when_stopped = [&] { ref.send(bytes("goodbye")); };
        sender.setup_endpoint("last", last);
        sender.shutdown();
        sender.await_termination();
        cluster.run_for(1s);
        EXPECT_EQ(handled, 1);
      },
      {.count = 10, .has_failed = testing::Test::HasFailure});
}

TEST_F(CleanEnd, SilentPeersCostOneTimeoutForAll) {
  for (int i = 0; i < 10; ++i) {
    RpcEnv& peer = cluster.start();
    peer.ping(*server.address());
    cluster.freeze(peer);
  }
  EXPECT_THAT(shut_down(server), testing::AllOf(testing::Ge(5s), testing::Lt(6s)));
}

TEST_F(CleanEnd, ALimitEndsWorkThatStillMovesAndASecondCallShortensIt) {
  const RpcEndpointRef store = pass_to(client, start_store(server, 1s));
  for (int i = 0; i < 100; ++i) store.send(bytes("record"));
  cluster.run_for(500ms);
  server.shutdown(1min);
  server.shutdown(25s);
  server.shutdown();
  EXPECT_FALSE(server.await_termination(24900ms));
  EXPECT_TRUE(server.await_termination(200ms));
  EXPECT_EQ(stored, 25);
  EXPECT_EQ(dead.size(), 74) << "one is cut short in its handler";
}

TEST_F(CleanEnd, ALimitOfZeroAbandonsAtOnce) {
  const RpcEndpointRef store = pass_to(client, start_store(server, 1s));
  for (int i = 0; i < 10; ++i) store.send(bytes("record"));
  cluster.run_for(500ms);
  server.shutdown(0s);
  EXPECT_TRUE(server.await_termination(10ms));
  EXPECT_EQ(dead.size(), 9);
}

TEST(CleanEnds, ARollingRestartBehindAFailOverRefFailsNoAsk) {
  sim::run_seeds(
      [](sim::Cluster& cluster) {
        int ran = 0;
        int answered = 0;
        const auto set_up = [&](RpcEnv& env) {
          const auto service = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
          service->receive_and_reply<Bytes>([&](const auto& /*request*/, const Call& call) {
            ++ran;
            call.reply();
          });
          env.setup_endpoint("service", service);
        };
        std::array servers{&cluster.start({.host = "a", .port = 1}, set_up),
                           &cluster.start({.host = "b", .port = 1}, set_up)};
        const auto ref = cluster.start({.client_mode = true}).setup_endpoint_ref("spark://service@a:1,b:1");
        int asking = 8;
        bool goes_on = true;
        std::function<void()> ask = [&] {
          ref.ask(bytes("any"), [&](const std::exception_ptr& error, const auto& /*reply*/) {
            EXPECT_FALSE(error) << RpcError::from(error).what();
            ++answered;
            goes_on && !error ? ask() : void(--asking);
          });
        };
        for (int i = 0; i < 8; ++i) ask();
        for (std::size_t turn = 0; turn < 4; ++turn) {
          cluster.run_for(1us * (2000 + cluster.random(2000)));
          RpcEnv*& next = servers.at(turn % 2);
          next->shutdown();
          next->await_termination();
          next = &cluster.restart(*next);
        }
        goes_on = false;
        cluster.run_until([&] { return asking == 0; });
        EXPECT_EQ(ran, answered);
      },
      {.count = 20, .has_failed = testing::Test::HasFailure});
}

}  // namespace
}  // namespace test
