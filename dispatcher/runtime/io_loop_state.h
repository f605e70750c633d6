#pragma once

#include <optional>

#include "dispatcher/runtime/clock.h"

namespace rpcenv {

/// The rules by which threads hand an `IoRole` to each other, with no thread, lock or timer, so that a test can try
/// every order of their steps. Each call is one step, made under the role's lock.
///
/// They keep one promise: while nobody holds the role, the backstop's alarm is set or has just rung.
class RoleState {
 public:
  /// How long the role lies at most before the backstop takes it.
  static constexpr Duration patience = std::chrono::milliseconds(1);
  static constexpr TimePoint at_once = TimePoint(Duration(1));

  /// When the backstop's alarm is to ring from now on, if that changes.
  using NewAlarm = std::optional<TimePoint>;

  /// Whether the holder is about to put it down for a thread that it has woken. `take` must wait until it has.
  bool is_promised() const { return is_promised_; }

  [[nodiscard]] bool take() {
    if (is_held_) return false;
    is_held_ = true;
    return true;
  }

  /// For the holder. False if it has promised already, or has posted work to run.
  [[nodiscard]] bool promise() {
    if (is_promised_ || posts_ > 0) return false;
    is_promised_ = true;
    return true;
  }

  /// For the holder. Setting an alarm costs as much as a message, so one that is far enough off is left as it is.
  [[nodiscard]] NewAlarm put_down(TimePoint time) {
    is_held_ = is_promised_ = false;
    if (posts_ > 0) return rouse();
    if (alarm_ && *alarm_ >= time + patience / 2) return std::nullopt;
    return alarm_ = time + patience;
  }

  /// Has the backstop take the role now, if nobody holds it.
  [[nodiscard]] NewAlarm rouse() {
    if (is_held_ || alarm_ == at_once) return std::nullopt;
    return alarm_ = at_once;
  }

  /// Work has been posted for the holder, and may have run already. If its poster is about to take the role, nobody
  /// else need be woken.
  [[nodiscard]] NewAlarm on_posted(bool poster_comes) { return ++posts_ > 0 && !poster_comes ? rouse() : std::nullopt; }
  void on_post_run() { --posts_; }

  /// For the backstop, when its alarm has rung. Returns whether it now holds the role.
  [[nodiscard]] bool on_alarm() {
    alarm_.reset();
    return take();
  }

  auto operator<=>(const RoleState&) const = default;  // NOLINT(modernize-use-nullptr): it misreads this.

 private:
  bool is_held_ = true;  // By the backstop, at first.
  bool is_promised_ = false;
  int posts_ = 0;
  std::optional<TimePoint> alarm_;
};

}  // namespace rpcenv
