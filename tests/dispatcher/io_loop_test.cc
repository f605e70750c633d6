#include <algorithm>
#include <array>

#include <gtest/gtest.h>

#include "dispatcher/runtime/io_loop_state.h"
#include "dispatcher/runtime/speed_record.h"
#include "tests/support/interleavings.h"

namespace rpcenv {
namespace {

using namespace std::chrono_literals;
using test::step;

enum class Flaw : std::uint8_t { none, ring_is_not_noted, posts_are_not_counted };

// A backstop, two threads that take the role and may never come back, a thread that posts, and a timerfd.
struct World {
  enum class Thread : std::uint8_t { away, woken, holding, promising };
  static constexpr TimePoint start = TimePoint(1s);
  static constexpr TimePoint end = start + 2 * RoleState::patience;
  static constexpr std::size_t backstop = 0;

  void set(RoleState::NewAlarm alarm) {
    if (alarm) timer = *alarm;
  }

  template <typename Next>
  void steps(const Next& next) const {
    if (now < end) step(*this, next, [](World& world) { world.now += RoleState::patience / 2; });
    step(*this, next, [](World& world) { world.set(world.role.rouse()); });
    backstop_steps(next);
    poster_steps(next);
    for (std::size_t who = 0; who < threads.size(); ++who) {
      if (threads[who] >= Thread::holding) holder_steps(who, next);
      if (who == backstop || threads[who] != Thread::away || role.is_promised()) continue;
      step(*this, next, [who](World& world) {
        if (world.role.take()) world.threads[who] = Thread::holding;
        world.poster_comes = false;
      });
    }
  }

  template <typename Next>
  void backstop_steps(const Next& next) const {
    if (threads[backstop] == Thread::away && timer <= now) {
      step(*this, next, [](World& world) {
        world.timer = never;
        world.threads[backstop] = Thread::woken;
      });
    }
    if (threads[backstop] != Thread::woken) return;
    step(*this, next, [](World& world) {
      const bool holds = world.flaw == Flaw::ring_is_not_noted ? world.role.take() : world.role.on_alarm();
      world.threads[backstop] = holds ? Thread::holding : Thread::away;
    });
  }

  template <typename Next>
  void poster_steps(const Next& next) const {
    if (untold + queued < 2) {
      step(*this, next, [](World& world) {
        ++world.untold;
        ++world.queued;
      });
    }
    if (untold == 0) return;
    for (const bool comes : {false, true}) {
      step(*this, next, [comes](World& world) {
        --world.untold;
        world.poster_comes = world.poster_comes || comes;
        world.set(world.flaw == Flaw::posts_are_not_counted ? world.role.rouse() : world.role.on_posted(comes));
      });
    }
  }

  template <typename Next>
  void holder_steps(std::size_t who, const Next& next) const {
    if (queued > 0) {
      step(*this, next, [](World& world) {
        --world.queued;
        if (world.flaw != Flaw::posts_are_not_counted) world.role.on_post_run();
      });
    }
    step(*this, next, [who](World& world) {
      if (world.role.promise()) world.threads[who] = Thread::promising;
    });
    // The holder's clock may be behind that of the timer.
    for (const TimePoint read : {now, now - RoleState::patience}) {
      step(*this, next, [who, read](World& world) {
        world.set(world.role.put_down(read));
        world.threads[who] = Thread::away;
        world.put_down_at = world.now;
      });
    }
  }

  bool backstop_comes_by(TimePoint time) const { return threads[backstop] == Thread::woken || timer <= time; }

  bool is_sound() const {
    const auto holders = std::ranges::count_if(threads, [](Thread thread) { return thread >= Thread::holding; });
    if (role.is_promised() != (std::ranges::count(threads, Thread::promising) == 1)) return false;
    if (holders > 0) return holders == 1;
    const bool has_neglected_post = queued > 0 && untold == 0 && !poster_comes;
    return backstop_comes_by(has_neglected_post ? now : put_down_at + RoleState::patience);
  }

  std::strong_ordering operator<=>(const World&) const = default;  // NOLINT(modernize-use-nullptr)

  Flaw flaw = Flaw::none;
  RoleState role = {};
  std::array<Thread, 3> threads = {Thread::holding, Thread::away, Thread::away};
  TimePoint now = start;
  TimePoint timer = never;
  TimePoint put_down_at = start;
  int queued = 0;
  int untold = 0;  // Posts that the role has yet to hear of.
  bool poster_comes = false;
};

TEST(RoleState, InEveryOrderOfStepsOneThreadHoldsTheRoleOrTheBackstopComesInTime) {
  const test::Exploration found = test::explore(World());
  EXPECT_GT(found.states, 1000U);
  EXPECT_EQ(found.broken, 0U);
}

TEST(RoleState, TheSearchFindsPlantedFlaws) {
  EXPECT_GT(test::explore(World{Flaw::ring_is_not_noted}).broken, 0U);
  EXPECT_GT(test::explore(World{Flaw::posts_are_not_counted}).broken, 0U);
}

void earn_trust(Promptness& promptness) {
  for (int i = 0; i < 8; ++i) promptness.note_brief();
}

TEST(Promptness, IsEarnedAndIsLostForAWhileThatGrowsWithTheHarm) {
  const TimePoint time(1s);
  Promptness promptness;
  EXPECT_FALSE(promptness.is_prompt(time));
  earn_trust(promptness);
  EXPECT_TRUE(promptness.is_prompt(time));

  promptness.note_long(200us, time, false);
  earn_trust(promptness);
  EXPECT_FALSE(promptness.is_prompt(time + 9ms));
  EXPECT_TRUE(promptness.is_prompt(time + 10ms));

  promptness.note_long(1h, time, false);
  earn_trust(promptness);
  EXPECT_FALSE(promptness.is_prompt(time + 49ms));
  EXPECT_TRUE(promptness.is_prompt(time + 50ms));
}

TEST(Promptness, ForgivesALostCoreButNotTwiceInARow) {
  const TimePoint time(1s);
  Promptness promptness;
  earn_trust(promptness);
  promptness.note_long(4ms, time, true);
  EXPECT_TRUE(promptness.is_prompt(time));
  promptness.note_long(4ms, time, true);
  EXPECT_FALSE(promptness.is_prompt(time));
}

}  // namespace
}  // namespace rpcenv
