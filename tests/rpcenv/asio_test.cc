#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <gmock/gmock.h>

#include "tests/support/probe.h"

namespace test {
namespace {

namespace asio = boost::asio;
using asio::awaitable;
using asio::use_awaitable;
using testing::ElementsAre;

awaitable<void> pause(std::chrono::milliseconds time) {
  asio::steady_timer timer(co_await asio::this_coro::executor, time);
  co_await timer.async_wait(use_awaitable);
}

// Calls a hook of the test's before it passes the work on.
struct HookedExecutor {
  template <typename Function>
  void execute(Function function) const {
    (*hook)();
    asio::post(*io, std::move(function));
  }
  asio::execution_context& query(asio::execution::context_t /*property*/) const { return *io; }
  HookedExecutor require(asio::execution::blocking_t::never_t /*property*/) const { return *this; }
  bool operator==(const HookedExecutor&) const noexcept = default;

  asio::io_context* io;
  const std::function<void()>* hook;
};

// Statistics take the locks of the peer table and of each outbox, and a disconnect also takes those of the receiver.
TEST(Asio, NoExecutorOrDeleterRunsUnderALock) {
  Pair pair;
  Queue<std::size_t> peers;
  const std::function<void()> take_locks = [&] {
    const std::size_t connected = pair.client.stats().peers.size();
    pair.client.disconnect(pair.server.self(), "from a hook");
    peers.push(connected);
  };
  asio::io_context io;
  for (const char* method : {"echo", "keep"}) {
    pair.look_up().ask(bytes(method), asio::bind_executor(HookedExecutor{&io, &take_locks},
                                                          [](const std::exception_ptr&, const auto&) {}));
    if (method == std::string_view("keep")) {
      const Call kept = pair.probe->kept.next();
      pair.server.disconnect(pair.client.self(), "to fail it");
    }
    EXPECT_LE(peers.next(), 1);
  }
  io.run();

  static const std::vector<std::byte> memory(100'000);
  const RpcEndpointRef ref = pair.look_up();
  {
    rpcenv::MessageBuilder<Number> message;
    message->adoptPadding(
        message.borrow(memory, std::shared_ptr<void>(nullptr, [&](void* /*none*/) { take_locks(); })));
    ref.send(number(1, 20'000'000));
    ref.send(message.finish());
  }
  EXPECT_EQ(peers.next(), 1);
  pair.client.shutdown();
  pair.client.await_termination();
}

TEST(Asio, CoroutineOnTheUsersContextLooksUpSendsAndAsks) {
  Pair pair;
  const std::string url = to_string(pair.local);
  const auto converse = [&]() -> awaitable<std::int64_t> {
    const RpcEndpointRef ref = co_await pair.client.setup_endpoint_ref(url, use_awaitable);
    co_await ref.send(number(1), use_awaitable);
    const auto reply = co_await ref.ask(number(2), 1min, use_awaitable);
    try {
      co_await ref.ask(bytes("dance"), use_awaitable);
    } catch (const RpcError& error) {
      EXPECT_TRUE(is_error(error, ErrorCode::no_handler, {"'dance'"}));
      co_return reply->getValue();
    }
    co_return -1;
  };
  asio::io_context io;
  auto result = asio::co_spawn(io, converse, asio::use_future);
  io.run();
  EXPECT_EQ(result.get(), 2);
  EXPECT_EQ(pair.probe->numbers.next(), 1);
}

TEST(Asio, AskKeepsItsExecutorRunningAndCompletesThere) {
  Pair pair;
  asio::io_context io;
  std::thread::id completed_on;
  pair.look_up().ask(
      number(1), asio::bind_executor(io, [&](const auto&, const auto&) { completed_on = std::this_thread::get_id(); }));
  io.run();
  EXPECT_EQ(completed_on, std::this_thread::get_id());
}

TEST(Asio, CallbacksTimersAndWorkOfAThreadSafeEndpointNeverOverlap) {
  Pair pair;
  const RpcEndpointRef remote = pair.look_up();
  int steps = 0;
  Probe probe(pair.client);
  const auto step = [&] {
    const int before = steps;
    std::this_thread::yield();
    if ((steps = before + 1) == 900) probe->numbers.push(steps);
  };
  probe.endpoint->receive("go", [&](const Message<Bytes>&) -> awaitable<void> {
    remote.ask(number(1), [&](const auto&, const auto&) { step(); });
    co_await pause(1ms);
    step();
  });
  const RpcEndpointRef ref = probe.start();
  for (int i = 0; i < 300; ++i) {
    ref.send(bytes("go"));
    asio::post(probe.endpoint->executor(), step);
  }
  EXPECT_EQ(probe->numbers.next(), 900);
}

TEST(Asio, CoroutineHandlersStartInOrderKeepTheirArgumentsAndReportFailures) {
  RpcEnv env;
  Probe probe(env);
  probe.endpoint->receive_and_reply("slow", [&](const Message<Bytes>& request, const Call& call) -> awaitable<void> {
    probe->numbers.push(1);
    co_await pause(5ms);
    if (data_of(request).empty()) throw std::runtime_error("nothing to say");
    call.reply(data_of(request));
  });
  const RpcEndpointRef ref = probe.start();
  auto slow = begin_ask(ref, bytes("slow", "kept"));
  ref.send(number(2));
  EXPECT_THAT(probe->numbers.next(2), ElementsAre(1, 2));
  EXPECT_EQ(data_of(slow.get().as<Bytes>()), "kept");
  EXPECT_TRUE(fails([&] { ask_text(ref, "slow"); }, ErrorCode::handler_failed, {"nothing to say"}));
  EXPECT_THAT(probe->life.next(2), ElementsAre("start", "error: nothing to say"));
}

TEST(Asio, AStopThatGivesUpFailsAsksAndUnwindsCoroutinesBeforeOnStop) {
  for (const Kind kind : {Kind::plain, Kind::thread_safe, Kind::isolated}) {
    Pair pair({}, {.shutdown_timeout = 50ms});
    const RpcEndpointRef remote = pair.look_up();
    Probe probe(pair.client, kind);
    const auto note_end = [&](const char* what) {
      return std::shared_ptr<void>(nullptr, [&, what](void*) { probe->life.push(what); });
    };
    const auto sleep = [&]() -> awaitable<void> {
      const auto end = note_end("timer");
      co_await pause(1h);
    };
    probe.endpoint->receive_and_reply("relay", [&](const Message<Bytes>&, const Call&) -> awaitable<void> {
      const auto end = note_end("ask");
      remote.ask(bytes("keep"), [&](const std::exception_ptr& error, const auto&) {
        probe->life.push(std::string(to_string(RpcError::from(error).code())));
      });
      co_await remote.ask(bytes("keep"), use_awaitable);
    });
    probe.endpoint->spawn(sleep());
    auto relayed = begin_ask(probe.start(), bytes("relay"));
    const std::vector<Call> calls = pair.probe->kept.next(2);
    EXPECT_EQ(probe->life.next(), "start");
    probe.endpoint->stop();
    EXPECT_THAT(probe->life.next(3), testing::UnorderedElementsAre("timer", "ask", "cancelled"));
    EXPECT_EQ(probe->life.next(), "stop");
    EXPECT_TRUE(is_error(failure_of(relayed), ErrorCode::endpoint_stopped));
    EXPECT_TRUE(eventually([&] { return calls[0].is_cancelled() && calls[1].is_cancelled(); }));
  }
}

TEST(Asio, WorkAfterTheStopIsDestroyedUnrunAndATimerMayOutliveTheEnv) {
  std::optional<asio::steady_timer> timer;
  {
    RpcEnv env;
    Probe probe(env);
    probe.start();
    timer.emplace(probe.endpoint->executor());
  }
  const auto token = std::make_shared<int>();
  timer->expires_after(1ms);
  timer->async_wait([token](auto) { ADD_FAILURE() << "it ran"; });
  asio::post(timer->get_executor(), [token] { ADD_FAILURE() << "it ran"; });
  EXPECT_TRUE(eventually([&] { return token.use_count() == 1; }));
}

TEST(Asio, SuspendedCoroutineStillCountsAgainstTheInbox) {
  Pair pair({.shutdown_timeout = 0s, .max_inbox_size = 1024});
  Probe probe(pair.server);
  probe.endpoint->receive("hold", [](const Message<Bytes>&) { return pause(1h); });
  const RpcEndpointRef ref = pass_to(pair.client, probe.start("holder"));
  for (int i = 0; i < 3; ++i) ref.send(bytes("hold", std::string(300'000, 'x')));
  EXPECT_TRUE(eventually([&] { return pair.server.stats().endpoints.at(0).waiting_senders == 1; }));
}

}  // namespace
}  // namespace test
