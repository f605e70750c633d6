#include "dispatcher/idle_workers.h"

#include <algorithm>
#include <array>

#include <gtest/gtest.h>

#include "tests/support/interleavings.h"

namespace rpcenv {
namespace {

using test::step;
using Taker = IdleWorkers::Taker;

// Four workers, whose steps are those of `MessageLoop` between taking its lock and letting go of it.
struct Loop {
  enum class Worker : std::uint8_t { busy, polling, asleep, woken, reading, called };

  std::size_t count(Worker state) const { return static_cast<std::size_t>(std::ranges::count(workers, state)); }
  void change_one(Worker from, Worker to) {
    if (const auto found = std::ranges::find(workers, from); found != workers.end()) *found = to;
    std::ranges::sort(workers);
  }

  void schedule(bool is_reader) {
    const Taker taker = idle.choose(++queued, is_reader);
    if (taker == Taker::sleeper) change_one(Worker::asleep, Worker::woken);
    if (taker == Taker::this_reader || (taker == Taker::other_reader && interrupts_readers))
      change_one(Worker::reading, Worker::called);
  }

  // A worker that was `from` takes an inbox if it may, and otherwise waits as `to`.
  void look(Worker from, Worker to) {
    if (std::size_t* const counter = counter_of(from)) --*counter;
    if (idle.unclaimed(queued) > 0) {
      --queued;
      return change_one(from, Worker::busy);
    }
    ++*counter_of(to);
    change_one(from, to);
  }

  std::size_t* counter_of(Worker state) {
    return std::array<std::size_t*, 6>{nullptr,        &idle.polling, &idle.sleeping,
                                       &idle.sleeping, &idle.reading, &idle.called}[static_cast<std::size_t>(state)];
  }

  template <typename Next>
  void steps(const Next& next) const {
    for (const bool is_reader : {false, true}) {
      if (queued == 5 || (is_reader && count(Worker::reading) == 0)) continue;
      step(*this, next, [&](Loop& loop) { loop.schedule(is_reader); });
    }
    for (const Worker from : workers) {
      // Any wait may end by itself: a poll gives up, a sleeper wakes for nothing, and a reader's I/O loop is wanted.
      step(*this, next, [&](Loop& loop) { loop.look(from, Worker::asleep); });
      if (from != Worker::busy && from != Worker::reading && from != Worker::called) continue;
      step(*this, next, [&](Loop& loop) { loop.look(from, Worker::reading); });
      if (idle.polling == 0) step(*this, next, [&](Loop& loop) { loop.look(from, Worker::polling); });
    }
  }

  // A busy worker may block for ever, so no inbox may count on one while another worker is idle.
  bool is_sound() const {
    const std::size_t coming = count(Worker::polling) + count(Worker::woken) + count(Worker::called);
    return queued <= coming || count(Worker::asleep) + count(Worker::reading) == 0;
  }

  std::strong_ordering operator<=>(const Loop&) const = default;  // NOLINT(modernize-use-nullptr)

  bool interrupts_readers = true;
  IdleWorkers idle = {};
  std::array<Worker, 4> workers = {};
  std::size_t queued = 0;
};

TEST(IdleWorkers, InEveryOrderOfStepsNoInboxWaitsBesideAnIdleWorker) {
  const test::Exploration found = test::explore(Loop());
  EXPECT_GT(found.states, 100U);
  EXPECT_EQ(found.broken, 0U);
}

TEST(IdleWorkers, TheSearchFindsAPlantedFlaw) { EXPECT_GT(test::explore(Loop{false}).broken, 0U); }

}  // namespace
}  // namespace rpcenv
