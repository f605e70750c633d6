#pragma once

#include <atomic>

#include "dispatcher/runtime/clock.h"

namespace rpcenv {

/// Whether some code of a user's has been quick of late, so that a thread may leave an `IoLoop` lying to run it.
/// Any thread may call it. Notes that race may be lost, which costs only speed.
class SpeedRecord {
 public:
  /// Others wait this long for the I/O loop, at most, behind code that counts as quick. It is a few wake-ups' worth.
  /// Tests raise it, since nothing is quick under a sanitizer.
  static inline constinit std::atomic<Duration> brief = Duration(std::chrono::microseconds(100));

  bool is_fast(TimePoint time) const {
    return fast_runs_.load(std::memory_order_relaxed) >= fast_runs_needed &&
           time >= slow_until_.load(std::memory_order_relaxed);
  }

  /// The calling thread is about to run the code.
  static void begin(TimePoint time);
  /// It has done so.
  void note(TimePoint began, TimePoint ended) {
    ended - began > brief.load(std::memory_order_relaxed) ? note_long(ended - began, ended, has_lost_its_core())
                                                          : note_brief();
  }

  /// The decisions, apart from the system. A run in which the thread lost its core says little about the code.
  void note_brief() {
    if (const int fast_runs = fast_runs_.load(std::memory_order_relaxed); fast_runs < 2 * fast_runs_needed)
      fast_runs_.store(fast_runs + 1, std::memory_order_relaxed);
  }
  void note_long(Duration length, TimePoint ended, bool lost_its_core);

 private:
  static constexpr int fast_runs_needed = 4;

  static bool has_lost_its_core();

  std::atomic<int> fast_runs_ = 0;
  std::atomic<TimePoint> slow_until_ = TimePoint();
};

}  // namespace rpcenv
