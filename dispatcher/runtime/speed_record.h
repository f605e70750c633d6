#pragma once

#include <algorithm>
#include <atomic>

#include "dispatcher/runtime/clock.h"

namespace rpcenv {

/// Predicts whether the next of a series of waits or runs will be brief. A thread that trusts it saves a wake-up or a
/// system call, and causes a delay when it is wrong. Any thread may call it. A race may lose a sample, which costs only
/// speed.
class SpeedRecord {
 public:
  /// The longest run that is brief. Tests raise it, since nothing is brief under a sanitizer.
  static inline constinit std::atomic<Duration> brief = Duration(std::chrono::microseconds(100));
  static bool is_brief(Duration length) { return length <= load(brief); }

  bool is_fast(TimePoint time) const { return has_streak() && time >= load(barred_until_); }

  void note(bool was_brief) {
    if (!was_brief || !has_streak()) store(streak_, was_brief ? load(streak_) + 1 : 0);
  }
  void assume_fast() { store(streak_, full_streak); }

  /// A wrong prediction has caused `delay`, or would have. Nothing is fast while those add up to over 1% of about a
  /// second, so a virtual machine's rare pauses do not count. A negative `delay` is time that was saved.
  void charge(TimePoint time, Duration delay) {
    constexpr std::chrono::seconds memory(1);
    store(barred_until_, std::min(std::max(load(barred_until_), time - memory) + 100 * delay, time + memory));
  }

  /// The calling thread is about to run users' code. Returns `is_fast`.
  bool begin_run(TimePoint time) const;
  /// It has run that code.
  void note_run(TimePoint began, TimePoint ended) {
    is_brief(ended - began) ? note(true) : note_long_run(began, ended);
  }

 private:
  static constexpr int full_streak = 8;

  template <typename T>
  static T load(const std::atomic<T>& from) {
    return from.load(std::memory_order_relaxed);
  }
  template <typename T>
  static void store(std::atomic<T>& to, T value) {
    to.store(value, std::memory_order_relaxed);
  }

  bool has_streak() const { return load(streak_) == full_streak; }
  void note_long_run(TimePoint began, TimePoint ended);

  std::atomic<int> streak_ = 0;  // Of brief ones.
  std::atomic<TimePoint> barred_until_ = TimePoint();
};

}  // namespace rpcenv
