#pragma once

#include <atomic>

#include "dispatcher/runtime/clock.h"

namespace rpcenv {

/// Records whether some user code has recently run fast. If so, a thread may leave its `IoLoop` without an owner while
/// it runs that code. Any thread may call it. A race may lose a sample, which costs only speed.
class SpeedRecord {
 public:
  /// A run of up to this length is fast. It is about the cost of a few wake-ups. Tests raise it, since nothing is fast
  /// under a sanitizer.
  static inline constinit std::atomic<Duration> brief = Duration(std::chrono::microseconds(100));

  bool is_fast(TimePoint time) const {
    return fast_runs_.load(std::memory_order_relaxed) >= fast_runs_needed &&
           time >= slow_until_.load(std::memory_order_relaxed);
  }

  /// The calling thread is about to run the code.
  static void begin(TimePoint time);
  /// The calling thread has run the code.
  void note(TimePoint began, TimePoint ended) {
    ended - began > brief.load(std::memory_order_relaxed) ? note_long(ended - began, ended, has_lost_its_core())
                                                          : note_brief();
  }

  /// The logic, separate from the system for tests. A run in which the thread was preempted says little about the code.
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
