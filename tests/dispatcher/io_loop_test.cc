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

// An I/O thread, two threads that take the I/O loop and may never come back, a thread that posts, and a timerfd.
struct World {
  enum class Thread : std::uint8_t { away, woken, holding, promising };
  static constexpr TimePoint start = TimePoint(1s);
  static constexpr TimePoint end = start + 2 * IoLoopState::max_unowned;
  static constexpr std::size_t io_thread = 0;

  void set(IoLoopState::NewAlarm alarm) {
    if (alarm) timer = *alarm;
  }

  template <typename Next>
  void steps(const Next& next) const {
    if (now < end) step(*this, next, [](World& world) { world.now += IoLoopState::max_unowned / 2; });
    step(*this, next, [](World& world) { world.set(world.io_loop.wake_io_thread()); });
    io_thread_steps(next);
    poster_steps(next);
    for (std::size_t who = 0; who < threads.size(); ++who) {
      if (threads[who] >= Thread::holding) owner_steps(who, next);
      if (who == io_thread || threads[who] != Thread::away || io_loop.is_handing_over()) continue;
      step(*this, next, [who](World& world) {
        if (world.io_loop.take()) world.threads[who] = Thread::holding;
        world.poster_comes = false;
      });
    }
  }

  template <typename Next>
  void io_thread_steps(const Next& next) const {
    if (threads[io_thread] == Thread::away && timer <= now) {
      step(*this, next, [](World& world) {
        world.timer = never;
        world.threads[io_thread] = Thread::woken;
      });
    }
    if (threads[io_thread] != Thread::woken) return;
    step(*this, next, [](World& world) {
      const bool holds = world.flaw == Flaw::ring_is_not_noted ? world.io_loop.take() : world.io_loop.on_alarm();
      world.threads[io_thread] = holds ? Thread::holding : Thread::away;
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
        world.set(world.flaw == Flaw::posts_are_not_counted ? world.io_loop.wake_io_thread()
                                                            : world.io_loop.on_posted(comes));
      });
    }
  }

  template <typename Next>
  void owner_steps(std::size_t who, const Next& next) const {
    if (queued > 0) {
      step(*this, next, [](World& world) {
        --world.queued;
        if (world.flaw != Flaw::posts_are_not_counted) world.io_loop.on_post_run();
      });
    }
    step(*this, next, [who](World& world) {
      if (world.io_loop.begin_hand_over()) world.threads[who] = Thread::promising;
    });
    // The owner's clock may be behind that of the timer.
    for (const TimePoint read : {now, now - IoLoopState::max_unowned}) {
      step(*this, next, [who, read](World& world) {
        world.set(world.io_loop.release(read));
        world.threads[who] = Thread::away;
        world.put_down_at = world.now;
      });
    }
  }

  bool io_thread_comes_by(TimePoint time) const { return threads[io_thread] == Thread::woken || timer <= time; }

  bool is_sound() const {
    const auto holders = std::ranges::count_if(threads, [](Thread thread) { return thread >= Thread::holding; });
    if (io_loop.is_handing_over() != (std::ranges::count(threads, Thread::promising) == 1)) return false;
    if (holders > 0) return holders == 1;
    const bool has_neglected_post = queued > 0 && untold == 0 && !poster_comes;
    return io_thread_comes_by(has_neglected_post ? now : put_down_at + IoLoopState::max_unowned);
  }

  std::strong_ordering operator<=>(const World&) const = default;  // NOLINT(modernize-use-nullptr)

  Flaw flaw = Flaw::none;
  IoLoopState io_loop = {};
  std::array<Thread, 3> threads = {Thread::holding, Thread::away, Thread::away};
  TimePoint now = start;
  TimePoint timer = never;
  TimePoint put_down_at = start;
  int queued = 0;
  int untold = 0;  // Posts that the I/O loop has yet to hear of.
  bool poster_comes = false;
};

TEST(IoLoopState, InEveryOrderOfStepsOneThreadOwnsTheLoopOrTheIoThreadComesInTime) {
  const test::Exploration found = test::explore(World());
  EXPECT_GT(found.states, 1000U);
  EXPECT_EQ(found.broken, 0U);
}

TEST(IoLoopState, TheSearchFindsPlantedFlaws) {
  EXPECT_GT(test::explore(World{Flaw::ring_is_not_noted}).broken, 0U);
  EXPECT_GT(test::explore(World{Flaw::posts_are_not_counted}).broken, 0U);
}

void earn_trust(SpeedRecord& speed) {
  for (int i = 0; i < 8; ++i) speed.note_brief();
}

TEST(SpeedRecord, IsEarnedAndIsLostForAWhileThatGrowsWithTheHarm) {
  const TimePoint time(1s);
  SpeedRecord speed;
  EXPECT_FALSE(speed.is_fast(time));
  earn_trust(speed);
  EXPECT_TRUE(speed.is_fast(time));

  speed.note_long(200us, time, false);
  earn_trust(speed);
  EXPECT_FALSE(speed.is_fast(time + 9ms));
  EXPECT_TRUE(speed.is_fast(time + 10ms));

  speed.note_long(1h, time, false);
  earn_trust(speed);
  EXPECT_FALSE(speed.is_fast(time + 49ms));
  EXPECT_TRUE(speed.is_fast(time + 50ms));
}

TEST(SpeedRecord, ForgivesALostCoreButNotTwiceInARow) {
  const TimePoint time(1s);
  SpeedRecord speed;
  earn_trust(speed);
  speed.note_long(4ms, time, true);
  EXPECT_TRUE(speed.is_fast(time));
  speed.note_long(4ms, time, true);
  EXPECT_FALSE(speed.is_fast(time));
}

}  // namespace
}  // namespace rpcenv
