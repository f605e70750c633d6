#include <atomic>
#include <functional>

#include <gmock/gmock.h>

#include "dispatcher/dispatcher.h"
#include "dispatcher/message_loops.h"
#include "tests/support/waiting.h"

namespace rpcenv {
namespace {

using testing::ElementsAre;

struct Step final : InboxMessage {
  Step(std::function<void()> given, bool alone) : action(std::move(given)), is_alone(alone) {}
  void run(bool /*more_waiting*/) override { action(); }
  bool runs_alone() const override { return is_alone; }

  std::function<void()> action;
  bool is_alone;
};

struct Log final : Recipient {
  explicit Log(std::shared_ptr<Inbox> own) : its_inbox(std::move(own)) {}
  Inbox& inbox() const { return *its_inbox; }
  void on_start() override { lines.push("start"); }
  void on_backlog_done() override { lines.push("backlog done"); }
  void on_stop() override { lines.push("stop"); }
  void report(const std::exception_ptr& thrown) noexcept override { lines.push(RpcError::from(thrown).what()); }

  const std::shared_ptr<Inbox> its_inbox;
  test::Queue<std::string> lines;
};

class InboxTest : public testing::TestWithParam<Inbox::Concurrency> {
 protected:
  std::unique_ptr<InboxMessage> note(const std::string& line) {
    return std::make_unique<Step>([this, line] { log->lines.push(line); }, true);
  }
  bool post(std::function<void()> action) {
    MessageQueue one(std::make_unique<Step>(std::move(action), false));
    return inbox->post(one);
  }
  void start() { dispatcher.add("name", 1, log, loops.shared()); }

  const std::shared_ptr<Inbox> inbox = std::make_shared<Inbox>(GetParam());
  const std::shared_ptr<Log> log = std::make_shared<Log>(inbox);
  Dispatcher<Log> dispatcher;
  MessageLoops loops{real_runtime(), 4, {}};
};

INSTANTIATE_TEST_SUITE_P(Dispatcher, InboxTest,
                         testing::Values(Inbox::Concurrency::serial, Inbox::Concurrency::concurrent));

TEST_P(InboxTest, StartComesFirstStopLastAndLaterMessagesAreLeftToTheCaller) {
  EXPECT_TRUE(post([&] { log->lines.push("early"); }));
  start();
  EXPECT_EQ(dispatcher.find("name"), log);
  inbox->stop();
  inbox->mark_backlog();
  MessageQueue late(note("late"));
  EXPECT_FALSE(inbox->post(late));
  EXPECT_TRUE(inbox->post_work(late));
  inbox->close();
  EXPECT_FALSE(post([] {}));
  EXPECT_THAT(log->lines.next(5), ElementsAre("start", "early", "backlog done", "late", "stop"));
}

TEST_P(InboxTest, EveryMessageThatRacesWithAStopIsHandledOrRefused) {
  start();
  std::atomic<int> handled = 0;
  std::atomic<int> refused = 0;
  std::vector<std::jthread> posters(10);
  for (std::jthread& poster : posters) {
    poster = std::jthread([&] {
      for (int i = 0; i < 100; ++i) refused += post([&] { ++handled; }) ? 0 : 1;
    });
  }
  inbox->close();
  EXPECT_THAT(log->lines.next(2), ElementsAre("start", "stop"));
  posters.clear();
  EXPECT_EQ(handled + refused, 1000);
}

TEST_P(InboxTest, WhatAMessageThrowsIsReportedAndCostsNoThread) {
  start();
  for (int i = 0; i < 10; ++i) EXPECT_TRUE(post([] { throw std::runtime_error("thrown"); }));
  inbox->close();
  const std::vector<std::string> lines = log->lines.next(12);
  EXPECT_EQ(std::ranges::count(lines, "thrown"), 10);
  EXPECT_EQ(lines.back(), "stop");
}

}  // namespace
}  // namespace rpcenv
