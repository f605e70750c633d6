#include <sched.h>

#include <filesystem>

#include <gmock/gmock.h>

#include "tests/support/log.h"
#include "tests/support/probe.h"
#include "tests/support/sockets.h"

namespace test {
namespace {

using testing::ElementsAre;

std::size_t thread_count() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

class AnyKind : public testing::TestWithParam<Kind> {};

INSTANTIATE_TEST_SUITE_P(Endpoint, AnyKind,
                         testing::Values(Kind::plain, Kind::thread_safe, Kind::isolated, Kind::isolated_thread_safe));

TEST_P(AnyKind, StartsAndStopsOnceHoweverSoonAndOftenItIsStopped) {
  RpcEnv env;
  Probe probe(env, GetParam());
  EXPECT_FALSE(probe.endpoint->self());
  probe.endpoint->stop();
  const RpcEndpointRef ref = probe.start();
  env.stop(ref);
  env.stop(ref);
  env.stop(ref, boost::asio::use_future).get();
  env.shutdown();
  env.await_termination();
  env.stop(ref);
  EXPECT_THAT(probe->life.rest(), ElementsAre("start", "stop"));
  EXPECT_FALSE(probe.endpoint->self());
}

TEST_P(AnyKind, HasItsRefInOnStart) {
  RpcEnv env;
  for (int i = 0; i < 500; ++i) {
    Probe probe(env, GetParam());
    probe->on_start = [&] { probe.endpoint->self().send(number(i)); };
    probe.start();
    ASSERT_EQ(probe->numbers.next(), i);
  }
}

TEST_P(AnyKind, OnStopWaitsForRunningHandlersAndReportsItsOwnFailure) {
  RpcEnv env;
  Probe probe(env, GetParam());
  probe->on_stop = [] { throw std::runtime_error("in on_stop"); };
  const RpcEndpointRef ref = probe.start();
  ref.send(bytes("block"));
  ASSERT_TRUE(probe->gate.is_reached_by(1));
  auto stopped = env.stop(ref, boost::asio::use_future);
  EXPECT_EQ(stopped.wait_for(20ms), std::future_status::timeout);
  EXPECT_THAT(probe->life.rest(), ElementsAre("start"));
  probe->gate.open();
  stopped.get();
  EXPECT_THAT(probe->life.rest(), ElementsAre("start", "stop", "error: in on_stop"));
}

TEST_P(AnyKind, EnvMayBeShutDownOrDestroyedFromAnyCallback) {
  for (const std::string_view place : {"start", "receive", "reply", "disconnected"}) {
    for (const bool destroys : {false, true}) {
      auto env = std::make_unique<RpcEnv>();
      Probe probe(*env, GetParam());
      RpcEnv& handle = probe.endpoint->env();
      Gate ready;
      const auto end_if = [&](std::string_view here) {
        if (here != place) return;
        ready.pass();
        EXPECT_TRUE(fails([&] { handle.await_termination(); }, ErrorCode::would_deadlock));
        destroys ? env.reset() : env->shutdown();
      };
      probe->on_start = [&] { end_if("start"); };
      probe->on_disconnected = [&](const RpcError&) { end_if("disconnected"); };
      probe.on_send("go", [&](const auto&, const auto&) {
        end_if("receive");
        probe.endpoint->self().ask(number(1), [&](const auto&, const auto&) { end_if("reply"); });
      });
      probe.start().send(bytes("go"));
      RpcEnv({.client_mode = true}).ping(*handle.address());
      ready.open();
      handle.await_termination();
      EXPECT_THAT(probe->life.rest(), ElementsAre("start", "stop")) << place;
    }
  }
}

TEST(Lifecycle, RegistrationRefusesWhatItCannotHonour) {
  RpcEnv env;
  RpcEnv other;
  Probe first(env);
  Probe second(env);
  const RpcEndpointRef ref = first.start("name");
  EXPECT_TRUE(fails([&] { second.start("name"); }, ErrorCode::invalid_argument, {"already", "'name'"}));
  EXPECT_TRUE(fails([&] { first.start("alias"); }, ErrorCode::invalid_argument, {"registered before"}));
  EXPECT_TRUE(fails([&] { second.start("endpoint-verifier"); }, ErrorCode::invalid_argument));
  EXPECT_TRUE(fails([&] { second.start("rpcenv.files"); }, ErrorCode::invalid_argument));
  EXPECT_TRUE(fails([&] { second.start("a\nb"); }, ErrorCode::invalid_argument, {"control character"}));
  EXPECT_TRUE(fails([&] { other.setup_endpoint("x", second.endpoint); }, ErrorCode::invalid_argument, {"another env"}));
  EXPECT_TRUE(fails([&] { env.setup_endpoint("x", nullptr); }, ErrorCode::invalid_argument));
  EXPECT_TRUE(fails([&] { other.stop(ref); }, ErrorCode::invalid_argument, {"another env"}));
  EXPECT_TRUE(fails([&] { second.on_ask("echo", {}); }, ErrorCode::invalid_argument, {"already a handler"}));
  EXPECT_TRUE(fails([&] { first.on_ask("late", {}); }, ErrorCode::invalid_argument, {"before"}));
  EXPECT_EQ(ask_text(ref, "echo", "unharmed"), "unharmed");
  env.shutdown();
  EXPECT_TRUE(fails([&] { second.start(); }, ErrorCode::env_stopped));
}

TEST(Lifecycle, HandlersMayBeAddedInOnStart) {
  RpcEnv env;
  Probe probe(env);
  probe->on_start = [&] {
    probe.on_ask("", [](const auto& request, const Call& call) { call.reply(request->getMethod().cStr()); });
  };
  EXPECT_EQ(ask_text(probe.start(), "any other method"), "any other method");
}

TEST(Lifecycle, HandlersOverlapUpToTheThreadsOfTheirLoop) {
  RpcEnv env({.dispatcher_threads = 2});
  Probe plain(env, Kind::plain);
  Probe isolated(env, Kind::isolated);
  for (const RpcEndpointRef& ref : {plain.start("plain"), isolated.start("isolated")}) {
    for (int i = 0; i < 3; ++i) ref.send(bytes("block"));
    ref.send(number(1));
  }
  EXPECT_TRUE(plain->gate.is_reached_by(2));
  EXPECT_TRUE(isolated->gate.is_reached_by(3));
  EXPECT_TRUE(plain->numbers.rest().empty() && isolated->numbers.rest().empty());
}

TEST(Lifecycle, BlockedIsolatedEndpointLeavesTheSharedThreadFree) {
  RpcEnv env({.dispatcher_threads = 1});
  Probe isolated(env, Kind::isolated_thread_safe);
  Probe shared(env);
  auto blocked = begin_ask(isolated.start("isolated"), bytes("block"));
  ASSERT_TRUE(isolated->gate.is_reached_by(1));
  EXPECT_EQ(ask_text(shared.start(), "echo", "free"), "free");
  isolated->gate.open();
  EXPECT_EQ(data_of(blocked.get().as<Bytes>()), "passed");
}

TEST(Lifecycle, LookUpPingAndDedicatedEndpointAnswerWhileEverySharedThreadIsBlocked) {
  Pair pair({.dispatcher_threads = 1}, {.dispatcher_threads = 1});
  Probe dedicated(pair.server, Kind::isolated_thread_safe);
  dedicated.start("dedicated");
  Probe clients_own(pair.client);
  clients_own.start().send(bytes("block"));
  const RpcEndpointRef ref = pair.look_up();
  ref.send(bytes("block"));
  for (int i = 0; i < 100'000; ++i) ref.send(number(i));
  ASSERT_TRUE(pair.probe->gate.is_reached_by(1) && clients_own->gate.is_reached_by(1));

  const rpcenv::RpcAddress address = *pair.server.address();
  EXPECT_EQ(pair.client.ping(address).peer.name(), "server");
  EXPECT_THAT(pair.client.list_endpoints(address), ElementsAre(testing::Field(&rpcenv::EndpointInfo::name, "dedicated"),
                                                               testing::Field(&rpcenv::EndpointInfo::name, "probe")));
  EXPECT_TRUE(begin_ask(pair.client.setup_endpoint_ref(address, "dedicated"), number(1)).get().is<Number::Reply>());
  EXPECT_TRUE(pair.probe->numbers.rest().empty());
}

TEST(Lifecycle, BlockingCallThatCouldNeverBeAnsweredFailsAtOnce) {
  Pair remote;
  RpcEnv env({.dispatcher_threads = 1});
  Probe other(env);
  Probe dedicated(env, Kind::isolated_thread_safe);
  const std::map<std::string_view, RpcEndpointRef> targets{{"other", other.start("other")},
                                                           {"dedicated", dedicated.start("dedicated")},
                                                           {"remote", pass_to(env, remote.local)}};
  Probe caller(env);
  caller.on_ask("call", [&](const auto& request, const Call& call) {
    const std::string_view name = data_of(request);
    call.reply(error_of([&] { ask_text(name == "self" ? caller.endpoint->self() : targets.at(name), "echo"); }).what());
  });
  const RpcEndpointRef ref = caller.start();
  EXPECT_TRUE(has_all(ask_text(ref, "call", "self"), {"deadlock", "one message at a time"}));
  EXPECT_TRUE(has_all(ask_text(ref, "call", "other"), {"deadlock", "only thread"}));
  EXPECT_EQ(ask_text(ref, "call", "dedicated"), "nothing was thrown");
  EXPECT_EQ(ask_text(ref, "call", "remote"), "nothing was thrown");
}

TEST(Lifecycle, BusyInboxGivesUpItsThread) {
  RpcEnv env({.dispatcher_threads = 1});
  Probe busy(env);
  busy.on_send("again", [&](const auto& message, const auto&) { busy.endpoint->self().send(message); });
  busy.start("busy").send(bytes("again"));
  Probe quiet(env);
  EXPECT_EQ(ask_text(quiet.start(), "echo", "my turn", patience), "my turn");
}

TEST(Lifecycle, ThreadsEndWithTheirEndpointAndEnv) {
  RpcEnv({.client_mode = true}).shutdown();  // A sanitizer starts a thread of its own with the first.
  std::optional<RpcEnv> env(std::in_place);
  const std::size_t with_env = thread_count();
  Probe(*env, Kind::isolated).start();
  EXPECT_TRUE(eventually([&] { return thread_count() <= with_env; }));
  const rpcenv::EnvStats stats = env->stats();
  env.reset();
  EXPECT_TRUE(eventually([&] { return thread_count() + stats.shared_threads + stats.io_threads < with_env; }));
}

TEST(Lifecycle, PoolsFollowTheCpuShareAndTheRole) {
  std::jthread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(rpcenv::usable_cores(), 1);
    const rpcenv::EnvStats stats = RpcEnv().stats();
    EXPECT_EQ(stats.shared_threads, 2);
    EXPECT_EQ(stats.io_threads, 1);
  }).join();
  for (const auto& [role, threads] : {std::pair("", 3), std::pair("driver", 4), std::pair("7", 5)}) {
    const RpcConf conf{
        .executor_id = role, .dispatcher_threads = 3, .driver_dispatcher_threads = 4, .executor_dispatcher_threads = 5};
    EXPECT_EQ(RpcEnv(conf).stats().shared_threads, threads);
  }
}

TEST(Shutdown, OwnEndpointsSeeNoDisconnectAndEachPeerSeesOneCleanExit) {
  RpcEnv env({.name = "leaver"});
  Probe own(env);
  own.start();
  std::array<Pair, 3> peers;
  for (Pair& peer : peers) env.ping(*peer.server.address());
  env.shutdown();
  env.shutdown();
  env.await_termination();
  EXPECT_THAT(own->events.rest(), ElementsAre("connected server", "connected server", "connected server"));
  EXPECT_THAT(own->life.rest(), ElementsAre("start", "stop"));
  for (Pair& peer : peers)
    EXPECT_THAT(peer.probe->events.next(2), ElementsAre("connected leaver", "disconnected leaver: peer_stopped"));
}

TEST(Shutdown, ConnectsToFlushWhatOnStopSends) {
  Pair pair;
  Probe leaver(pair.client);
  leaver->on_stop = [ref = pass_to(pair.client, pair.local)] {
    EXPECT_TRUE(fails([&] { ask_text(ref, "echo"); }, ErrorCode::env_stopped));
    ref.send(number(99, 1'000'000));
  };
  leaver.start();
  pair.client.shutdown();
  EXPECT_EQ(pair.probe->numbers.next(), 99);
}

TEST(Shutdown, WhatCannotBeFlushedInTimeBecomesDeadLetters) {
  Pair pair({.max_inbox_size = 1024}, {.shutdown_timeout = 100ms});
  Queue<std::int64_t> dropped;
  pair.client.on_dead_letter(
      [&](const rpcenv::DeadLetter& letter) { dropped.push(letter.message.as<Number>()->getValue()); });
  const RpcEndpointRef ref = pair.look_up();
  ref.send(bytes("block"));
  for (int i = 0; i < 100; ++i) ref.send(number(i, 50'000));
  pair.client.shutdown();
  pair.client.await_termination();
  const std::vector<std::int64_t> letters = dropped.rest();
  ASSERT_FALSE(letters.empty());
  EXPECT_EQ(letters.back(), 99);
  pair.probe->gate.open();
  EXPECT_EQ(pair.probe->numbers.next(100 - letters.size()).back() + 1, letters.front());
}

TEST(Shutdown, LogsHowManyMessagesItGaveUpAndTheFirstReason) {
  const LogCapture log;
  {
    const Port silent;
    silent.listen();
    RpcEnv env({.shutdown_timeout = 0s});
    const auto field = rpcenv::make_message<rpcenv::EndpointRef>([&](rpcenv::EndpointRef::Builder ref) {
      ref.setName("sink");
      ref.setPeer(1);
      ref.setHost("127.0.0.1");
      ref.setPort(silent.address().port());
    });
    for (int i = 0; i < 80; ++i) env.ref(*field).send(number(i));
  }
  EXPECT_TRUE(has_all(log.text(), {"dropped 80 messages", "'sink'", "spark.rpc.shutdownTimeout"}));
}

TEST(Shutdown, EndsACallThatBlocksAHandler) {
  Pair pair({.max_inbox_size = 1024}, {.shutdown_timeout = 50ms, .max_outbox_size = 1024});
  const RpcEndpointRef ref = pair.look_up();
  ref.send(bytes("block"));
  Probe flooder(pair.client);
  flooder.on_send("flood", [&](const auto&, const auto&) {
    for (int i = 0; i < 1000; ++i) ref.send_sync(number(i, 100'000), std::chrono::hours::max());
  });
  flooder.start().send(bytes("flood"));
  pair.client.shutdown();
  EXPECT_TRUE(has_all(flooder->life.next(2).back(), {"error", "shut down"}));
}

TEST(Shutdown, RefsOutliveTheirEnv) {
  Pair pair;
  const RpcEndpointRef ref = [&] {
    return RpcEnv({.client_mode = true}).setup_endpoint_ref(*pair.server.address(), "probe");
  }();
  EXPECT_TRUE(fails([&] { ask_text(ref, "echo"); }, ErrorCode::env_stopped));
  EXPECT_TRUE(fails([&] { ref.send_sync(number(1)); }, ErrorCode::env_stopped));
  auto future = begin_ask(ref, number(1));
  EXPECT_TRUE(is_error(failure_of(future), ErrorCode::env_stopped));
  ref.send(number(1));
}

TEST(Shutdown, RaceWithSendersLogsNothingAndDecidesEveryAsk) {
  const LogCapture log;
  for (int round = 0; round < 20; ++round) {
    Pair pair;
    std::vector<std::jthread> executors(8);
    for (std::jthread& executor : executors) {
      executor = std::jthread([&] {
        RpcEnv env({.client_mode = true, .shutdown_timeout = 0s});
        env.on_dead_letter([](const rpcenv::DeadLetter&) {});
        const RpcEndpointRef ref = pass_to(env, pair.local);
        const RpcError error = error_of([&] {
          for (int i = 0; i < 1'000'000; ++i) {
            ref.send(number(i));
            ref.ask_sync(number(i));
          }
        });
        EXPECT_THAT(error.code(), testing::AnyOf(ErrorCode::peer_stopped, ErrorCode::unreachable)) << error.what();
      });
    }
    pair.probe->numbers.next(200);
    pair.server.shutdown();
  }
  EXPECT_EQ(log.text(), "");
}

}  // namespace
}  // namespace test
