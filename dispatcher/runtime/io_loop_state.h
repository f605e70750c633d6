#pragma once

#include <cstdint>

#include "dispatcher/runtime/clock.h"

namespace rpcenv {

/// The rules by which threads pass an `IoLoop` among them. It has no thread, lock or descriptor, so that a test can try
/// every order of steps. Each call is one step, made under the loop's lock.
///
/// The invariant: a loop with no owner is watched, by a worker or by the I/O thread. The exception is a loop that its
/// owner has left briefly, and then the I/O thread's alarm is set.
class IoLoopState {
 public:
  enum class Role : std::uint8_t { nobody, io_thread, worker, caller };

  /// What the `IoWatch` of one thread must be set to.
  struct Watch {
    bool is_armed = false;
    bool is_woken = false;
    TimePoint alarm = {};
    auto operator<=>(const Watch&) const = default;  // NOLINT(modernize-use-nullptr): it misreads this.
  };

  /// The I/O thread takes a loop that was left briefly after at most this long.
  static constexpr Duration max_unwatched = std::chrono::milliseconds(1);

  const Watch& io_thread() const { return io_thread_; }
  const Watch& worker() const { return worker_; }
  bool caller_is_next() const { return caller_is_next_; }
  /// Whether the owner should release the loop after its current event.
  bool is_wanted() const { return caller_is_next_ || (owner_ == Role::io_thread && worker_watches_); }

  /// Takes a loop that has no owner. Only a caller takes it from a worker that watches.
  [[nodiscard]] bool take(Role role) {
    if (owner_ != Role::nobody || (worker_watches_ && role != Role::caller)) return false;
    owner_ = role;
    is_left_briefly_ = has_queued_ = false;
    set_watches();
    return true;
  }

  /// For a caller: takes the loop, or becomes its next owner. False if another caller has done so.
  [[nodiscard]] bool claim() {
    if (owner_ == Role::caller || caller_is_next_) return false;
    caller_is_next_ = !take(Role::caller);
    return true;
  }

  /// For the owner. `has_queued` says that the loop has queued events, which no watch would notice.
  void release(bool has_queued) {
    owner_ = caller_is_next_ ? Role::caller : Role::nobody;
    caller_is_next_ = false;
    has_queued_ = has_queued;
    set_watches();
  }

  /// The same for an owner that expects to be back soon. The I/O thread does not watch meanwhile.
  void leave_briefly(bool has_queued, TimePoint time) {
    is_left_briefly_ = !caller_is_next_ && !worker_watches_;
    // Setting an alarm costs as much as a message, so one that is late enough stays.
    if (is_left_briefly_ && io_thread_.alarm < time + max_unwatched / 2) io_thread_.alarm = time + max_unwatched;
    release(has_queued);
  }

  /// For a worker that is about to sleep in its watch. False if the loop is another worker's, or may be.
  [[nodiscard]] bool begin_watch() {
    if (worker_watches_ || owner_ == Role::worker || is_left_briefly_) return false;
    worker_watches_ = true;
    set_watches();
    return true;
  }
  /// False if no worker is in its watch.
  bool wake_worker() { return worker_.is_woken = worker_watches_; }

  /// For the I/O thread or the worker, after its sleep. Returns whether it now owns the loop.
  [[nodiscard]] bool on_woken(Role role) {
    if (role == Role::worker) worker_.is_woken = worker_watches_ = false;
    if (role == Role::io_thread) io_thread_ = {.is_armed = io_thread_.is_armed};
    return take(role);
  }

  /// An event has been queued, and may have run already. `is_coming_back` is for a poster that has left briefly.
  void on_posted(bool is_coming_back) {
    if (!is_coming_back || !is_left_briefly_) has_queued_ = true;
    set_watches();
  }

  auto operator<=>(const IoLoopState&) const = default;  // NOLINT(modernize-use-nullptr): it misreads this.

 private:
  // A watch in which no thread sleeps is left as it is, which saves a system call.
  void set_watches() {
    const bool is_free = owner_ == Role::nobody;
    if (worker_watches_) worker_.is_armed = is_free;
    if (owner_ != Role::io_thread) io_thread_.is_armed = is_free && !worker_watches_ && !is_left_briefly_;
    if (is_free && has_queued_) (worker_watches_ ? worker_ : io_thread_).is_woken = true;
  }

  Role owner_ = Role::io_thread;
  bool caller_is_next_ = false;
  bool worker_watches_ = false;
  bool is_left_briefly_ = false;
  bool has_queued_ = false;
  Watch io_thread_;
  Watch worker_;
};

}  // namespace rpcenv
