#pragma once

#include <atomic>

#include "dispatcher/runtime/clock.h"

namespace rpcenv {

/// Whether some code of a user's has been quick of late, so that a thread may leave an `IoRole` lying to run it.
/// Any thread may call it. Notes that race may be lost, which costs only speed.
class Promptness {
 public:
  /// Others wait this long for the role, at most, behind code that counts as quick. It is a few wake-ups' worth.
  /// Tests raise it, since nothing is quick under a sanitizer.
  static inline constinit std::atomic<Duration> brief = Duration(std::chrono::microseconds(100));

  bool is_prompt(TimePoint time) const {
    return trust_.load(std::memory_order_relaxed) >= enough_trust &&
           time >= barred_until_.load(std::memory_order_relaxed);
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
    if (const int trust = trust_.load(std::memory_order_relaxed); trust < 2 * enough_trust)
      trust_.store(trust + 1, std::memory_order_relaxed);
  }
  void note_long(Duration length, TimePoint ended, bool lost_its_core);

 private:
  static constexpr int enough_trust = 4;

  static bool has_lost_its_core();

  std::atomic<int> trust_ = 0;
  std::atomic<TimePoint> barred_until_ = TimePoint();
};

}  // namespace rpcenv
