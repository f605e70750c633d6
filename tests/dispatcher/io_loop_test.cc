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
using Role = IoLoopState::Role;

enum class Flaw : std::uint8_t { none, alarm_is_not_set, queue_is_not_checked, posts_are_not_told };

// An I/O thread, workers and callers that may never come back, a thread that posts, and the system's side of the
// watches.
struct World {
  enum class Thread : std::uint8_t { away, asleep, awake, next, owner };
  static constexpr std::array roles = {Role::io_thread, Role::worker, Role::worker, Role::caller, Role::caller};
  static constexpr TimePoint start = TimePoint(1s);
  static constexpr TimePoint end = start + 3 * IoLoopState::max_unwatched / 2;

  const IoLoopState::Watch& watch_of(std::size_t who) const { return who == 0 ? loop.io_thread() : loop.worker(); }
  bool& wake_of(std::size_t who) { return wakes[who == 0 ? 0 : 1]; }

  // One step under the loop's lock, and what `IoLoop` does after it.
  template <typename Next, typename Change>
  void locked_step(const Next& next, const Change& change) const {
    step(*this, next, [&](World& world) {
      change(world);
      if (world.loop.io_thread().is_woken && !loop.io_thread().is_woken) world.wakes[0] = true;
      if (world.loop.worker().is_woken && !loop.worker().is_woken) world.wakes[1] = true;
      if (world.loop.io_thread().alarm > loop.io_thread().alarm && flaw != Flaw::alarm_is_not_set)
        world.timer = world.loop.io_thread().alarm;
      if (!world.loop.caller_is_next()) std::ranges::replace(world.threads, Thread::next, Thread::owner);
    });
  }

  template <typename Next>
  void steps(const Next& next) const {
    if (now < end) step(*this, next, [](World& world) { world.now += IoLoopState::max_unwatched / 2; });
    locked_step(next, [](World& world) { world.loop.wake_worker(); });
    poster_steps(next);
    for (std::size_t who = 0; who < threads.size(); ++who) {
      if (threads[who] == Thread::away) arrival_steps(who, next);
      if (threads[who] == Thread::asleep || threads[who] == Thread::awake) sleeper_steps(who, next);
      if (threads[who] == Thread::owner) owner_steps(who, next);
    }
  }

  template <typename Next>
  void poster_steps(const Next& next) const {
    if (!is_untold) return step(*this, next, [](World& world) { world.is_untold = world.has_queued = true; });
    locked_step(next, [](World& world) {
      world.is_untold = false;
      if (world.flaw != Flaw::posts_are_not_told) world.loop.on_posted(false);
    });
  }

  template <typename Next>
  void arrival_steps(std::size_t who, const Next& next) const {
    if (roles[who] == Role::caller) {
      return locked_step(next, [who](World& world) {
        if (world.loop.claim()) world.threads[who] = Thread::next;
      });
    }
    locked_step(next, [who](World& world) {
      if (world.loop.take(Role::worker)) world.threads[who] = Thread::owner;
    });
    locked_step(next, [who](World& world) {
      if (world.loop.begin_watch()) world.threads[who] = Thread::asleep;
    });
  }

  template <typename Next>
  void sleeper_steps(std::size_t who, const Next& next) const {
    if (threads[who] == Thread::awake) {
      return locked_step(next, [who](World& world) {
        const Thread otherwise = who == 0 ? Thread::asleep : Thread::away;
        world.threads[who] = world.loop.on_woken(roles[who]) ? Thread::owner : otherwise;
      });
    }
    // A sleep may end for no reason.
    step(*this, next, [who](World& world) {
      world.threads[who] = Thread::awake;
      world.wake_of(who) = false;
      if (who == 0 && world.timer <= world.now) world.timer = never;
    });
  }

  template <typename Next>
  void owner_steps(std::size_t who, const Next& next) const {
    step(*this, next, [](World& world) { world.has_queued = !world.has_queued; });
    const bool sees_queued = has_queued && flaw != Flaw::queue_is_not_checked;
    locked_step(next, [&](World& world) {
      world.loop.release(sees_queued);
      world.threads[who] = who == 0 ? Thread::asleep : Thread::away;
      world.left_briefly_at = never;
    });
    if (who == 0) return;
    // The owner's clock may be behind that of the timer.
    for (const TimePoint read : {now, now - IoLoopState::max_unwatched}) {
      locked_step(next, [&](World& world) {
        world.loop.leave_briefly(sees_queued, read);
        world.threads[who] = Thread::away;
        world.left_briefly_at = world.now;
      });
    }
  }

  bool is_sound() const {
    const auto owners = std::ranges::count(threads, Thread::owner);
    const auto is_sleeper = [this](std::size_t who) {
      return threads[who] == Thread::asleep || threads[who] == Thread::awake;
    };
    const std::size_t watcher = is_sleeper(1) ? 1 : is_sleeper(2) ? 2 : 0;
    // An event must not wake a second thread, and a caller must not wait for an owner that does not know of it.
    if (owners > 0) {
      const bool wakes_another = (is_sleeper(0) && watch_of(0).is_armed) || (watcher > 0 && loop.worker().is_armed);
      return owners == 1 && !wakes_another && (std::ranges::count(threads, Thread::next) == 0 || loop.is_wanted());
    }
    if (std::ranges::count(threads, Thread::next) > 0) return false;
    if (threads[watcher] == Thread::awake || wakes[watcher == 0 ? 0 : 1]) return true;
    if (has_queued && !is_untold) return false;
    return watch_of(watcher).is_armed ||
           (watcher == 0 && left_briefly_at != never && timer <= left_briefly_at + IoLoopState::max_unwatched);
  }

  std::strong_ordering operator<=>(const World&) const = default;  // NOLINT(modernize-use-nullptr)

  Flaw flaw = Flaw::none;
  IoLoopState loop = {};
  std::array<Thread, roles.size()> threads = {Thread::owner};
  std::array<bool, 2> wakes = {};  // Those that the I/O thread and the worker have yet to notice.
  TimePoint now = start;
  TimePoint timer = never;
  TimePoint left_briefly_at = never;
  bool has_queued = false;
  bool is_untold = false;  // The loop has yet to hear of a post.
};

TEST(IoLoopState, InEveryOrderOfStepsOneThreadOwnsTheLoopOrWatchesItOrComesInTime) {
  const test::Exploration found = test::explore(World());
  EXPECT_GT(found.states, 1000U);
  EXPECT_EQ(found.broken, 0U);
}

TEST(IoLoopState, TheSearchFindsPlantedFlaws) {
  for (const Flaw flaw : {Flaw::alarm_is_not_set, Flaw::queue_is_not_checked, Flaw::posts_are_not_told})
    EXPECT_GT(test::explore(World{flaw}).broken, 0U);
}

TEST(IoLoopState, AWorkerThatHasRunTheQueueSleepsWhileTheIoThreadStillWaitsForACore) {
  IoLoopState loop;
  loop.release(true);
  ASSERT_TRUE(loop.io_thread().is_woken);
  ASSERT_TRUE(loop.take(Role::worker));
  loop.release(false);
  ASSERT_TRUE(loop.begin_watch());
  EXPECT_FALSE(loop.worker().is_woken);
}

void earn_trust(SpeedRecord& speed, TimePoint time) {
  for (int i = 0; i < 8; ++i) speed.note_run(time, time + 1us);
}

TEST(SpeedRecord, CodeThatOftenBlocksIsNotFastUntilASecondAfterItStops) {
  SpeedRecord speed;
  TimePoint time(1h);
  int misjudged = 0;
  for (; time < TimePoint(1h + 100s); time += 10ms) {
    earn_trust(speed, time);
    misjudged += speed.begin_run(time) ? 1 : 0;
    speed.note_run(time, time + 5ms);
  }
  EXPECT_GE(misjudged, 10);
  EXPECT_LT(misjudged, 100);  // A run in which this thread is preempted is forgiven.
  earn_trust(speed, time);
  EXPECT_FALSE(speed.is_fast(time));
  EXPECT_TRUE(speed.is_fast(time + 1s));
}

TEST(SpeedRecord, OneLongRunEndsOnlyTheStreak) {
  const TimePoint time(1h);
  SpeedRecord speed;
  EXPECT_FALSE(speed.is_fast(time));
  earn_trust(speed, time);
  EXPECT_TRUE(speed.is_fast(time));
  speed.note_run(time, time + 4ms);
  EXPECT_FALSE(speed.is_fast(time + 1h));
  earn_trust(speed, time + 4ms);
  EXPECT_TRUE(speed.is_fast(time + 4ms));
}

}  // namespace
}  // namespace rpcenv
