// Calls that involve more than two envs: within other calls, through several addresses, and to many refs.
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <gmock/gmock.h>

#include "tests/simulation/simulated.h"

namespace test {
namespace {

namespace asio = boost::asio;
using rpcenv::Headers;
using testing::ElementsAre;
using testing::IsEmpty;

/// The client asks "first", which asks "second" within that call, which asks the probe to keep it.
class Hops : public Simulated {
 protected:
  /// The relays use this fixture, so they must finish before it is destroyed.
  void TearDown() override { cluster.run_for(1s); }

  RpcEndpointRef start_relay(const std::string& name, const RpcEndpointRef& next) {
    RpcEnv& env = cluster.start({.name = name, .host = name});
    const auto relay = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
    relay->receive_and_reply("keep", std::bind_front(&Hops::pass_on, this, name, pass_to(env, next)));
    return env.setup_endpoint(name, relay);
  }

  asio::awaitable<void> pass_on(std::string name, RpcEndpointRef next, Message<Bytes> request, Call call) {
    const AskOptions nested = AskOptions().header("via", name).within(call);
    try {
      call.reply(co_await next.ask(request, nested, asio::use_awaitable));
    } catch (const RpcError& error) {
      ends.push_back(name + ": " + std::string(to_string(error.code())));
      call.send_failure(error);
    }
  }

  Call reach_last_hop() {
    cluster.run_until([&] { return !probe->kept.rest().empty(); });
    Call last = probe->kept.next();
    last.on_cancel([this] { ends.emplace_back("last: told"); });
    return last;
  }

  Strings ends;
  const RpcEndpointRef first = pass_to(client, start_relay("first", start_relay("second", local)));
};

TEST_F(Hops, ACancelAtTheFirstEndsAllThreeInTheTimeThatItTravels) {
  asio::cancellation_signal signal;
  first.ask(bytes("keep"),
            asio::bind_cancellation_slot(signal.slot(), [](const auto& /*error*/, const auto& /*reply*/) {}));
  const Call last = reach_last_hop();
  signal.emit(asio::cancellation_type::terminal);
  cluster.run_for(400us);
  EXPECT_THAT(ends, ElementsAre("first: cancelled", "second: cancelled", "last: told"));
}

TEST_F(Hops, ACrashOfTheAskerEndsThemToo) {
  const auto reply = begin_ask(first, bytes("keep"));
  const Call last = reach_last_hop();
  cluster.crash(client);
  cluster.run_for(1ms);
  EXPECT_EQ(ends.size(), 3);
}

TEST_F(Hops, TheDeadlineAndHeadersReachTheLastAndHoldWhenTheAskerIsFrozen) {
  const auto reply = begin_ask(first, bytes("keep"), AskOptions(5s).header("user", "ada").header("via", "client"));
  const Call last = reach_last_hop();
  EXPECT_EQ(last.headers(), (Headers{{"user", "ada"}, {"via", "second"}}));
  EXPECT_TRUE(last.time_left() > 4990ms && last.time_left() <= 5s);
  cluster.freeze(client);
  cluster.run_for(4990ms);
  EXPECT_THAT(ends, IsEmpty());
  cluster.run_for(20ms);
  EXPECT_THAT(ends, testing::AllOf(testing::SizeIs(3), testing::Contains("first: timeout")));
}

TEST_F(Hops, AFailureKeepsItsCodeAndReasonOnTheWayBack) {
  auto reply = begin_ask(first, bytes("keep"));
  reach_last_hop().send_failure("no such table", 404);
  cluster.run_for(1s);
  const RpcError error = failure_of(reply);
  EXPECT_EQ(std::tuple(error.code(), error.reason(), error.application_code(), error.ran()),
            std::tuple(ErrorCode::handler_failed, "no such table", 404, Ran::yes));
}

TEST_F(Hops, ATransientFailureStaysTransientWhetherItIsPassedOnOrThrown) {
  const RpcEndpointRef thrower = serve(client, "throw", [&](const Call& /*call*/) { ask_text(remote, "echo"); });
  cluster.crash(server);
  for (const RpcError& error :
       {error_of([&] { ask_text(first, "keep"); }), error_of([&] { ask_text(thrower, "throw"); })}) {
    EXPECT_TRUE(is_error(error, ErrorCode::handler_failed));
    EXPECT_TRUE(error.is_transient());
  }
}

TEST_F(Hops, CredentialsStopAtTheFirst) {
  const Headers given{{"Authorization", "x"}, {"proxy-authorization", "x"}, {"COOKIE", "x"}, {"user", "ada"}};
  const auto reply = begin_ask(first, bytes("keep"), AskOptions().headers(given));
  EXPECT_EQ(reach_last_hop().headers(), (Headers{{"user", "ada"}, {"via", "second"}}));
}

TEST_F(Hops, ATracePassesInAnyLetterCaseAndALongStateIsCutAtAMember) {
  std::string state = "first=1";
  while (state.size() < 8070) state += ",more=123456789";
  const auto reply =
      begin_ask(first, bytes("keep"), AskOptions().header("Traceparent", "00-1-2-01").header("TraceState", state));
  const Call last = reach_last_hop();
  EXPECT_EQ(last.headers().size(), 3);
  EXPECT_EQ(last.header("traceparent"), "00-1-2-01");
  const std::string cut(last.header("tracestate").value());
  EXPECT_TRUE(cut.size() > 8000 && state.starts_with(cut + ','));
}

TEST_F(Hops, TheDefaultTimeoutDoesNotShortenAnInheritedDeadline) {
  auto reply = begin_ask(first, bytes("keep"), 1h);
  const Call last = reach_last_hop();
  cluster.run_for(50min);
  last.reply("slow");
  cluster.run_for(1s);
  EXPECT_EQ(data_of(reply.get().as<Bytes>()), "slow");
}

TEST_F(Hops, ANestedCallOutlivesTheAnswerAndDoesNotKeepItsCallOpen) {
  std::future<rpcenv::AnyMessage> nested;
  const RpcEndpointRef careless = serve(
      client, "drop", [&](const Call& call) { nested = begin_ask(remote, bytes("keep"), AskOptions().within(call)); });
  EXPECT_TRUE(fails([&] { ask_text(careless, "drop"); }, ErrorCode::no_reply));
  reach_last_hop().reply("still wanted");
  cluster.run_for(1s);
  EXPECT_EQ(data_of(nested.get().as<Bytes>()), "still wanted");
}

TEST(Interceptors, TellTheTimeInTheInboxApartFromTheTimeToTheAnswer) {
  std::vector<std::pair<std::chrono::nanoseconds, std::chrono::nanoseconds>> times;
  sim::Cluster cluster(1);
  RpcEnv& env = cluster.start(
      {.interceptors = {[&](rpcenv::InterceptedCall& call) {
         if (call.is_incoming)
           call.after([&](const auto& outcome) { times.emplace_back(outcome.queue_time, outcome.elapsed_time); });
       }}});
  const auto slow = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
  slow->receive("work", [&](const auto& /*message*/) { env.sleep_sync(3s); });
  const RpcEndpointRef ref = env.setup_endpoint("slow", slow);
  ref.send(bytes("work"));
  ref.send(bytes("work"));
  cluster.run_for(10s);
  EXPECT_THAT(times, ElementsAre(testing::Pair(0s, 3s), testing::Pair(3s, 3s)));
}

TEST(Interceptors, AndStatisticsSeeAReplyThatIsTooLargeAsAFailure) {
  std::vector<ErrorCode> outcomes;
  sim::Cluster cluster(1);
  const auto note = [&](rpcenv::InterceptedCall& call) {
    if (call.is_incoming && call.endpoint == "large")
      call.after(
          [&](const auto& outcome) { outcomes.push_back(outcome.error ? outcome.error->code() : ErrorCode::unknown); });
  };
  RpcEnv& env = cluster.start({.max_message_size_mib = 1, .interceptors = {note}});
  const auto large = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
  const auto reply = [block = bytes("", std::string(2 * mib, 'x'))](const Message<Bytes>& request, const Call& call) {
    data_of(request).empty() ? call.reply(block) : call.reply(block, [](const std::exception_ptr& /*error*/) {});
  };
  large->receive_and_reply<Bytes>(reply);
  large->receive_stream<Bytes>(reply);
  const RpcEndpointRef own = env.setup_endpoint("large", large);
  for (const RpcEndpointRef& ref : {own, pass_to(cluster.start(), own)}) {
    for (const char* data : {"", "with a token"})
      EXPECT_TRUE(fails([&] { ask_text(ref, "get", data); }, ErrorCode::too_large));
    EXPECT_TRUE(fails([&] { ref.open_stream(bytes("get")).finish_sync(); }, ErrorCode::too_large));
  }
  cluster.run_for(1s);
  EXPECT_EQ(outcomes, std::vector(6, ErrorCode::too_large));
  const auto handlers = env.stats().endpoints.at(0).handlers;
  EXPECT_EQ(std::pair(handlers.at(0).failures, handlers.at(1).failures), std::pair(4UL, 2UL));
}

/// Three masters, which note what they run, and a client.
struct Masters {
  explicit Masters(sim::Cluster& simulated) : cluster(simulated) {
    for (const char* name : {"a", "b", "c"})
      envs.push_back(&cluster.start({.name = name, .host = name, .port = 1}, [this](RpcEnv& env) { set_up(env); }));
  }

  void set_up(RpcEnv& env) {
    const auto master = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
    const auto run = [this, name = env.self().name()](const Message<Bytes>& request, const Call& call) {
      if (standbys.find(name) != std::string::npos) return call.decline("on standby");
      ran.emplace_back(data_of(request));
      data_of(request) == "fail" ? call.send_failure("no") : call.reply(name);
    };
    master->receive_and_reply("run", run);
    master->receive_stream("run", run);
    master->receive("run",
                    [this, name = env.self().name()](const auto& /*message*/) { ran.push_back("sent to " + name); });
    env.setup_endpoint("master", master);
  }

  RpcEndpointRef look_up(const AskOptions& options = {}) {
    return client.setup_endpoint_ref("spark://master@a:1,b:1,c:1", options);
  }

  sim::Cluster& cluster;
  RpcEnv& client = cluster.start({.name = "client", .client_mode = true});
  std::vector<RpcEnv*> envs;
  std::string standbys;
  Strings ran;
};

struct Simulation {
  sim::Cluster simulated{1, {.logs_warnings = false}};
};
struct FailOver : testing::Test, Simulation, Masters {
  FailOver() : Masters(simulated) {}
};

TEST_F(FailOver, ARefStaysWithOneAddressUntilThatDeclinesOrIsGone) {
  const RpcEndpointRef ref = look_up();
  const RpcEndpointRef twin = look_up();
  EXPECT_EQ(ask_text(ref, "run"), "a");
  standbys = "a";
  EXPECT_EQ(ask_text(ref, "run"), "b");
  standbys = "";
  EXPECT_EQ(ask_text(ref, "run"), "b");
  cluster.crash(*envs[1]);
  cluster.run_for(1s);
  EXPECT_EQ(ask_text(ref, "run"), "c");
  EXPECT_EQ(ran.size(), 4);
  EXPECT_EQ(ref.address(), envs[2]->address());
  EXPECT_EQ(pass_to(client, ref).address(), envs[2]->address());
  EXPECT_EQ(to_string(ref), "spark://master@a:1,b:1,c:1");
  EXPECT_EQ(ref, twin);
  EXPECT_EQ(std::hash<RpcEndpointRef>()(ref), std::hash<RpcEndpointRef>()(twin));
  const RpcEndpointRef forwarded = pass_to(cluster.start(), ref);
  EXPECT_EQ(forwarded, ref);
  standbys = "c";
  EXPECT_EQ(ask_text(forwarded, "run"), "a");
}

TEST_F(FailOver, WhatMayHaveRunIsNotSentAgain) {
  const RpcEndpointRef ref = look_up();
  EXPECT_TRUE(fails([&] { ask_text(ref, "run", "fail"); }, ErrorCode::handler_failed));
  cluster.partition_one_way(*envs[0], client);
  EXPECT_TRUE(fails([&] { ask_text(ref, "run", "unheard"); }, ErrorCode::peer_lost));
  EXPECT_EQ(ask_text(ref, "run", "next"), "b");
  EXPECT_THAT(ran, ElementsAre("fail", "unheard", "next"));
}

TEST_F(FailOver, ASilentAddressHoldsUpTheNextForASecond) {
  cluster.partition(*envs[0], client);
  cluster.freeze(*envs[1]);
  const auto began = cluster.now();
  const RpcEndpointRef ref = look_up();
  EXPECT_EQ(ref.address(), envs[2]->address());
  EXPECT_EQ(std::chrono::round<std::chrono::seconds>(cluster.now() - began), 2s);

  cluster.resume(*envs[1]);
  client.disconnect(envs[2]->self(), "so that it must dial");
  cluster.freeze(*envs[2]);
  EXPECT_EQ(ask_text(ref, "run", "once"), "b");
  EXPECT_EQ(std::chrono::round<std::chrono::seconds>(cluster.now() - began), 4s);
  cluster.resume(*envs[2]);
  cluster.run_for(1min);
  EXPECT_THAT(ran, ElementsAre("once"));
}

TEST_F(FailOver, ASilentAddressDoesNotHideOneThatComesUpLater) {
  cluster.freeze(*envs[0]);
  cluster.freeze(*envs[1]);
  cluster.crash(*envs[2]);
  const auto began = cluster.now();
  client.sleep(10s, [&](const auto& /*error*/) { cluster.restart(*envs[2]); });
  EXPECT_EQ(look_up(AskOptions().wait_for_peer()).address(), envs[2]->address());
  EXPECT_LT(cluster.now() - began, 13s);
}

TEST_F(FailOver, IfNoneTakesItTheErrorNamesEachCauseUnlessItWaits) {
  const RpcEndpointRef ref = look_up();
  standbys = "ac";
  cluster.crash(*envs[1]);
  const RpcError error = error_of([&] { ask_text(ref, "run"); });
  EXPECT_TRUE(is_error(error, ErrorCode::declined, {"a:1", "b:1", "c:1", "on standby"}));
  EXPECT_EQ(error.ran(), Ran::no);
  EXPECT_TRUE(fails([&] { ask_text(ref, "run", "", AskOptions(10s).wait_for_peer()); }, ErrorCode::timeout));
  client.sleep(20s, [&](const auto& /*error*/) { standbys = "a"; });
  EXPECT_EQ(ask_text(ref, "run", "", AskOptions(1min).wait_for_peer()), "c");
}

TEST_F(FailOver, StreamsAndSendsMoveToo) {
  const RpcEndpointRef ref = look_up();
  standbys = "a";
  EXPECT_EQ(data_of(ref.open_stream(bytes("run", "stream")).finish_sync()), "b");
  cluster.crash(*envs[1]);
  cluster.run_for(1s);
  ref.send_sync(bytes("run"));
  cluster.run_for(1s);

  int letters = 0;
  client.on_dead_letter([&](const rpcenv::DeadLetter& /*letter*/) { ++letters; });
  cluster.crash(*envs[2]);
  for (int i = 0; i < 2; ++i, cluster.run_for(1s)) {
    cluster.run_for(1s);
    ref.send(bytes("run"));
  }
  EXPECT_THAT(ran, ElementsAre("stream", "sent to c", "sent to a"));
  EXPECT_EQ(letters, 1);
}

TEST(FailOverFaults, UnderRandomOnesNoAskRunsTwice) {
  const auto scenario = [](sim::Cluster& cluster) {
    Masters masters(cluster);
    const RpcEndpointRef ref = masters.look_up();
    Strings not_run;
    cluster.start_random_faults({.interval = 3s, .longest = 40s});
    for (int i = 0; i < 40; ++i, cluster.run_for(1s)) {
      if (cluster.random(4) == 0) masters.standbys = std::string("abc").substr(cluster.random(3), cluster.random(3));
      try {
        ask_text(ref, "run", std::to_string(i), 6s);
        EXPECT_THAT(masters.ran, testing::Contains(std::to_string(i)));
      } catch (const RpcError& error) {
        if (error.ran() == Ran::no) not_run.push_back(std::to_string(i));
      }
    }
    cluster.stop_random_faults();
    cluster.run_for(1min);
    masters.standbys = "ab";
    EXPECT_EQ(ask_text(ref, "run", "last"), "c");
    for (const std::string& ask : masters.ran)
      EXPECT_EQ(std::ranges::count(masters.ran, ask) + std::ranges::count(not_run, ask), 1) << ask;
  };
  sim::run_seeds(scenario, {.count = 40, .has_failed = HasFailure});
}

using AskAll = FailOver;

TEST_F(AskAll, GivesEachOutcomeInOrderUnderOneDeadline) {
  std::vector<RpcEndpointRef> refs{look_up()};
  for (const RpcEnv* env : envs) refs.push_back(client.setup_endpoint_ref(*env->address(), "master"));
  refs.push_back(refs.back());
  standbys = "a";
  cluster.freeze(*envs[2]);
  const auto began = cluster.now();
  const auto outcomes = client.ask_all_sync(refs, bytes("run"), 5s);
  EXPECT_EQ(cluster.now() - began, 5s);
  Strings texts;
  for (const auto& outcome : outcomes) {
    EXPECT_EQ(outcome.ref, refs.at(texts.size()));
    texts.emplace_back(outcome.error ? to_string(outcome.error->code()) : data_of(outcome.value()));
  }
  EXPECT_THAT(texts, ElementsAre("b", "declined", "b", "timeout", "timeout"));
  EXPECT_TRUE(fails([&] { outcomes[1].value(); }, ErrorCode::declined));
}

TEST_F(AskAll, TakesNoRefsRefusesAnEmptyOneAndCanBeCancelled) {
  EXPECT_THAT(client.ask_all_sync({}, bytes("run")), IsEmpty());
  const RpcEndpointRef ref = look_up();
  EXPECT_TRUE(fails([&] { client.ask_all_sync({ref, {}}, bytes("run")); }, ErrorCode::invalid_argument));
  cluster.freeze(*envs[0]);
  asio::cancellation_signal signal;
  std::exception_ptr outcome;
  client.ask_all(
      {ref, ref}, bytes("run"),
      asio::bind_cancellation_slot(signal.slot(), [&](const auto& error, const auto& /*all*/) { outcome = error; }));
  signal.emit(asio::cancellation_type::terminal);
  cluster.run_for(1ms);
  EXPECT_TRUE(is_error(RpcError::from(outcome), ErrorCode::cancelled));
  EXPECT_THAT(ran, IsEmpty());
}

}  // namespace
}  // namespace test
