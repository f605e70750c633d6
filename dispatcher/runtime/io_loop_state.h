#pragma once

#include <optional>

#include "dispatcher/runtime/clock.h"

namespace rpcenv {

/// The rules by which threads hand an `IoLoop` to each other, with no thread, lock or timer, so that a test can try
/// every order of their steps. Each call is one step, made under the I/O loop's lock.
///
/// They keep one promise: while nobody holds the I/O loop, the I/O thread's alarm is set or has just rung.
class IoLoopState {
 public:
  /// How long the I/O loop lies at most before the I/O thread takes it.
  static constexpr Duration max_unowned = std::chrono::milliseconds(1);
  static constexpr TimePoint at_once = TimePoint(Duration(1));

  /// When the I/O thread's alarm is to ring from now on, if that changes.
  using NewAlarm = std::optional<TimePoint>;

  /// Whether the owner is about to put it down for a thread that it has woken. `take` must wait until it has.
  bool is_handing_over() const { return is_handing_over_; }

  [[nodiscard]] bool take() {
    if (is_owned_) return false;
    is_owned_ = true;
    return true;
  }

  /// For the owner. False if it has promised already, or has posted work to run.
  [[nodiscard]] bool begin_hand_over() {
    if (is_handing_over_ || posts_ > 0) return false;
    is_handing_over_ = true;
    return true;
  }

  /// For the owner. Setting an alarm costs as much as a message, so one that is far enough off is left as it is.
  [[nodiscard]] NewAlarm release(TimePoint time) {
    is_owned_ = is_handing_over_ = false;
    if (posts_ > 0) return wake_io_thread();
    if (alarm_ && *alarm_ >= time + max_unowned / 2) return std::nullopt;
    return alarm_ = time + max_unowned;
  }

  /// Has the I/O thread take the I/O loop now, if nobody holds it.
  [[nodiscard]] NewAlarm wake_io_thread() {
    if (is_owned_ || alarm_ == at_once) return std::nullopt;
    return alarm_ = at_once;
  }

  /// Work has been posted for the owner, and may have run already. If its poster is about to take the I/O loop, nobody
  /// else need be woken.
  [[nodiscard]] NewAlarm on_posted(bool poster_comes) {
    return ++posts_ > 0 && !poster_comes ? wake_io_thread() : std::nullopt;
  }
  void on_post_run() { --posts_; }

  /// For the I/O thread, when its alarm has rung. Returns whether it now holds the I/O loop.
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
