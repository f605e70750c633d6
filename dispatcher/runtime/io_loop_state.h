#pragma once

#include <optional>

#include "dispatcher/runtime/clock.h"

namespace rpcenv {

/// The rules by which threads hand an `IoLoop` to each other. It has no thread, lock or timer, so that a test can try
/// every order of steps. Each call is one step, made under the loop's lock.
///
/// The invariant: while the loop has no owner, the I/O thread's alarm is set or has just expired.
class IoLoopState {
 public:
  /// The I/O thread takes a loop that has had no owner for this long.
  static constexpr Duration max_unowned = std::chrono::milliseconds(1);
  static constexpr TimePoint at_once = TimePoint(Duration(1));

  /// The new time for the I/O thread's alarm, if it changes.
  using NewAlarm = std::optional<TimePoint>;

  /// Whether the owner is about to release the loop for a thread that it has woken. `take` must wait for that.
  bool is_handing_over() const { return is_handing_over_; }

  [[nodiscard]] bool take() {
    if (is_owned_) return false;
    is_owned_ = true;
    return true;
  }

  /// For the owner. False if a hand-over has begun already, or posted work is waiting.
  [[nodiscard]] bool begin_hand_over() {
    if (is_handing_over_ || posts_ > 0) return false;
    is_handing_over_ = true;
    return true;
  }

  /// For the owner. Setting an alarm costs as much as a message, so an alarm that is late enough stays unchanged.
  [[nodiscard]] NewAlarm release(TimePoint time) {
    is_owned_ = is_handing_over_ = false;
    if (posts_ > 0) return wake_io_thread();
    if (alarm_ && *alarm_ >= time + max_unowned / 2) return std::nullopt;
    return alarm_ = time + max_unowned;
  }

  /// Makes the I/O thread take the loop now, if it has no owner.
  [[nodiscard]] NewAlarm wake_io_thread() {
    if (is_owned_ || alarm_ == at_once) return std::nullopt;
    return alarm_ = at_once;
  }

  /// Work has been posted to the loop, and may have run already. If the poster is about to take the loop, no other
  /// thread is woken.
  [[nodiscard]] NewAlarm on_posted(bool poster_comes) {
    return ++posts_ > 0 && !poster_comes ? wake_io_thread() : std::nullopt;
  }
  void on_post_run() { --posts_; }

  /// For the I/O thread, when its alarm has expired. Returns whether it now owns the loop.
  [[nodiscard]] bool on_alarm() {
    alarm_.reset();
    return take();
  }

  auto operator<=>(const IoLoopState&) const = default;  // NOLINT(modernize-use-nullptr): it misreads this.

 private:
  bool is_owned_ = true;  // By the I/O thread, at first.
  bool is_handing_over_ = false;
  int posts_ = 0;
  std::optional<TimePoint> alarm_;
};

}  // namespace rpcenv
