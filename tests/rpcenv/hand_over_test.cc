// Workers and blocked callers that read for themselves, on real threads and sockets.
#include <array>
#include <list>
#include <random>
#include <thread>

#include <boost/asio/bind_executor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <gtest/gtest.h>

#include "dispatcher/inbox.h"
#include "dispatcher/message_loops.h"
#include "dispatcher/runtime/poller.h"
#include "dispatcher/runtime/speed_record.h"
#include "rpcenv/calls/ref_state.h"
#include "tests/support/probe.h"
#include "transport/net/io_context.h"
#include "transport/net/io_threads.h"

namespace test {
namespace {

using rpcenv::Duration;
using rpcenv::SpeedRecord;

// The worst case for others: even a handler that blocks counts as quick, so only the I/O thread helps them.
class AllIsQuick {
 public:
  AllIsQuick() = default;
  AllIsQuick(const AllIsQuick&) = delete;
  AllIsQuick& operator=(const AllIsQuick&) = delete;
  ~AllIsQuick() { SpeedRecord::brief = before_; }

 private:
  const Duration before_ = SpeedRecord::brief.exchange(1h);
};

struct Action final : rpcenv::InboxMessage {
  explicit Action(std::function<void()> given) : action(std::move(given)) {}
  void run(bool /*more_waiting*/) override { action(); }

  std::function<void()> action;
};

struct Nobody final : rpcenv::Recipient {
  void report(const std::exception_ptr& /*thrown*/) noexcept override {}
};

// One I/O loop, and one inbox that its events post to.
class Reading : public testing::Test {
 protected:
  Reading() { inbox->start(loops.shared(), std::make_shared<Nobody>()); }
  ~Reading() override { inbox->close(); }

  void post(const std::function<void()>& action) {
    rpcenv::MessageQueue one(std::make_unique<Action>(action));
    EXPECT_TRUE(inbox->post(one));
  }

  bool one_thread_reads_and_runs(Duration work = {}) {
    threads.first()->post([this, work] {
      post([this, work, reader = std::this_thread::get_id()] {
        EXPECT_FALSE(rpcenv::IoScope::is_entered());
        std::this_thread::sleep_for(work);
        answers.push(reader == std::this_thread::get_id());
      });
    });
    return answers.next();
  }

  Queue<bool> answers;
  Gate gate;
  const AllIsQuick all_is_quick;
  rpcenv::MessageLoops loops{rpcenv::real_runtime(), 1, {}};
  const std::shared_ptr<rpcenv::Inbox> inbox = std::make_shared<rpcenv::Inbox>(rpcenv::Inbox::Concurrency::serial);
  rpcenv::IoThreads threads{"test-io", 1, {}};  // Joined first, since it may still be inside a post to the inbox.
};

TEST_F(Reading, AnIdleWorkerReadsItsNextMessageItselfAndStillHearsOfOtherWork) {
  ASSERT_TRUE(eventually([&] { return one_thread_reads_and_runs(); }));
  post([&] { answers.push(true); });
  EXPECT_TRUE(answers.next());
}

TEST_F(Reading, ACallerTakesTheLoopFromThatWorkerAndGivesItBack) {
  rpcenv::Poller poller({});
  for (int call = 0; call < 3; ++call) {
    ASSERT_TRUE(eventually([&] { return one_thread_reads_and_runs(); }));
    std::this_thread::sleep_for(5ms);  // The worker is asleep by then: as the owner at first, and later in its watch.
    ASSERT_TRUE(threads.first()->claim());
    threads.first()->run_for_caller(rpcenv::real_now(), true, poller);
  }
}

TEST_F(Reading, EventsGoOnWhileThatWorkerBlocks) {
  ASSERT_TRUE(eventually([&] { return one_thread_reads_and_runs(); }));
  threads.first()->post([&] { post([&] { gate.pass(); }); });
  ASSERT_TRUE(gate.is_reached_by(1));
  boost::asio::steady_timer timer(threads.first()->get_executor(), 1ms);
  timer.async_wait([&](auto /*error*/) { answers.push(gate.waiting() == 1); });
  EXPECT_TRUE(answers.next());
  gate.open();
}

TEST_F(Reading, TheWorkerOfASlowInboxReadsForItselfToo) {
  SpeedRecord::brief = 100us;
  EXPECT_TRUE(eventually([&] { return one_thread_reads_and_runs(2ms) && one_thread_reads_and_runs(2ms); }));
}

// Shows which thread has read a reply, since that one hands the completion to its executor.
struct Witness {
  static boost::asio::execution_context& query(boost::asio::execution::context_t /*property*/) {
    static boost::asio::execution_context context;
    return context;
  }
  static constexpr auto query(boost::asio::execution::blocking_t /*property*/) noexcept {
    return boost::asio::execution::blocking_t::never;
  }
  Witness require(boost::asio::execution::blocking_t::never_t /*property*/) const { return *this; }
  template <typename Function>
  void execute(Function /*unrun*/) const {
    readers->push(std::this_thread::get_id());
  }
  bool operator==(const Witness&) const noexcept = default;

  Queue<std::thread::id>* readers;
};

// With a true parameter, the caller leaves its I/O loop only briefly, as one does that asks in quick succession.
class BlockingCaller : public testing::TestWithParam<bool> {
 protected:
  // Whether it reads the reply to another ask, which comes during its own.
  bool reads_for_itself() {
    ref.ask(bytes("keep"), boost::asio::bind_executor(Witness{&readers}, [](auto&&...) {}));
    const auto began = std::chrono::steady_clock::now();
    ask_text(ref, "release");
    const bool is_long_call = std::chrono::steady_clock::now() - began >= 10ms;  // It may have left the loop.
    return readers.next() == std::this_thread::get_id() || (is_long_call && ++long_calls < 10 && reads_for_itself());
  }

  void SetUp() override {
    if (!GetParam()) SpeedRecord::brief = Duration::zero();
    other.on_ask("release", [this](const auto& /*request*/, const Call& call) {
      other->kept.next().reply("");
      call.reply("");
    });
    ref = pass_to(pair.client, other.start("other"));
    for (int i = 0; i < 20; ++i) ask_text(ref, "echo");
  }

  const AllIsQuick all_is_quick{};
  Queue<std::thread::id> readers;
  Pair pair;
  Probe other{pair.server};
  RpcEndpointRef ref;
  int long_calls = 0;
};

INSTANTIATE_TEST_SUITE_P(Paces, BlockingCaller, testing::Bool());

TEST_P(BlockingCaller, ReadsForItselfAfterAnyPause) {
  for (const auto pause : {0ms, 2ms, 20ms}) {
    std::this_thread::sleep_for(pause);
    EXPECT_TRUE(reads_for_itself());
  }
}

TEST_P(BlockingCaller, ReadsForItselfInAnEnvWhoseWorkerReadsToo) {
  Probe in_client(pair.client);
  const RpcEndpointRef back = pass_to(pair.server, in_client.start());
  for (int round = 0; round < 5; ++round) {
    for (int i = 0; i < 20; ++i) ask_text(back, "echo");
    EXPECT_TRUE(reads_for_itself());
  }
}

TEST_P(BlockingCaller, LeavesTheMessagesOfOthersToThemOnceItHasWaitedLong) {
  const std::jthread asker([&, caller = std::this_thread::get_id()] {
    const Call kept = other->kept.next();
    EXPECT_TRUE(eventually([&] {
      ref.ask(bytes("echo"), boost::asio::bind_executor(Witness{&readers}, [](auto&&...) {}));
      return readers.next() != caller;
    }));
    kept.reply("at last");
  });
  EXPECT_EQ(ask_text(ref, "keep"), "at last");
}

TEST_P(BlockingCaller, LeavesTheLoopAloneWhileItWritesALargeMessageOfAnotherThread) {
  const auto link = rpcenv::detail::RefState::of(ref)->remembered();
  std::jthread sender([&](const std::stop_token& stop) {
    for (const std::string large(16U << 20U, 'x'); !stop.stop_requested();) ask_text(ref, "echo", large);
  });
  EXPECT_TRUE(eventually([&] { return link->io_loop() == nullptr; }));
  sender = {};
  EXPECT_TRUE(reads_for_itself());
}

TEST_P(BlockingCaller, StillTimesOut) {
  EXPECT_TRUE(fails([&] { ask_text(ref, "keep", "", AskOptions(20ms)); }, ErrorCode::timeout));
}

TEST_P(BlockingCaller, HearsOfAShutdownThatAnotherThreadBegins) {
  const std::jthread ender([&] {
    const Call kept = other->kept.next();
    pair.client.shutdown();
    pair.client.await_termination();
  });
  EXPECT_TRUE(fails([&] { ask_text(ref, "keep"); }, ErrorCode::env_stopped));
}

TEST_P(BlockingCaller, LeavesAnEnvThatStillAnswers) {
  Probe in_client(pair.client);
  EXPECT_EQ(ask_text(pass_to(pair.server, in_client.start()), "echo", "x"), "x");
}

struct Mix {
  int io_threads;
  int workers;
  bool polls;
  bool has_secret;
  bool all_is_quick;
};

class HandOver : public testing::TestWithParam<Mix> {};

INSTANTIATE_TEST_SUITE_P(IoLoops, HandOver,
                         testing::Values(Mix{1, 1, false, false, true}, Mix{1, 3, true, false, true},
                                         Mix{3, 2, false, true, true}, Mix{2, 4, true, true, false}));

// The request says what its handler is to do before it echoes it.
enum class Deed : char { nothing = 'n', sleep = 's', raise = 'r', ask_back = 'b' };

Deed pick_deed(std::minstd_rand& random) {
  constexpr std::array rare = {Deed::sleep, Deed::raise, Deed::ask_back};
  const std::size_t number = random() % 40;
  return number < rare.size() ? rare[number] : Deed::nothing;
}

void ask_at_random(const std::vector<RpcEndpointRef>& refs, unsigned seed) {
  std::minstd_rand random(seed);
  for (int i = 0; i < 400; ++i) {
    const RpcEndpointRef& ref = refs[random() % refs.size()];
    const Deed deed = pick_deed(random);
    const std::string text = static_cast<char>(deed) + std::to_string(random());
    const bool blocks = random() % 10 != 0;
    const auto ask = [&] {
      return blocks ? ask_text(ref, "do", text)
                    : std::string(data_of(Message<Bytes>(begin_ask(ref, bytes("do", text)).get().body())));
    };
    if (deed == Deed::raise) {
      EXPECT_TRUE(fails(ask, ErrorCode::handler_failed, {text}));
    } else {
      EXPECT_EQ(ask(), text);
    }
    if (random() % 100 == 0) std::this_thread::sleep_for(2ms);
  }
}

TEST_P(HandOver, EveryAskIsAnsweredWhileHandlersBlockSleepAndThrowAtRandom) {
  const Mix mix = GetParam();
  std::optional<AllIsQuick> all_is_quick;
  if (mix.all_is_quick) all_is_quick.emplace();
  const RpcConf conf{.dispatcher_threads = mix.workers,
                     .io_threads = mix.io_threads,
                     .poll_time = mix.polls ? 200us : 0us,
                     .secret = mix.has_secret ? std::string(32, 's') : ""};
  RpcEnv server(conf);
  std::array<RpcEnv, 2> clients = {RpcEnv(conf), RpcEnv(conf)};
  Probe helper(clients[0]);
  const RpcEndpointRef back = pass_to(server, helper.start());

  std::list<Probe> probes;
  std::array<std::vector<RpcEndpointRef>, 2> refs;
  for (const Kind kind : {Kind::thread_safe, Kind::plain, Kind::thread_safe, Kind::isolated_thread_safe}) {
    Probe& probe = probes.emplace_back(server, kind);
    probe.on_ask("do", [&back](const Message<Bytes>& request, const Call& call) {
      const std::string text(data_of(request));
      const auto deed = static_cast<Deed>(text.front());
      if (deed == Deed::sleep) std::this_thread::sleep_for(text.back() % 10 * 300us);
      if (deed == Deed::raise) throw std::runtime_error(text);
      call.reply(deed == Deed::ask_back ? ask_text(back, "echo", text) : text);
    });
    const RpcEndpointRef local = probe.start("probe " + std::to_string(probes.size()));
    for (std::size_t i = 0; i < clients.size(); ++i) refs[i].push_back(pass_to(clients[i], local));
  }

  ask_at_random(refs[0], 1);
  std::vector<std::jthread> askers;
  for (unsigned seed = 2; seed < 6; ++seed) askers.emplace_back(ask_at_random, refs[seed % 2], seed);
}

}  // namespace
}  // namespace test
