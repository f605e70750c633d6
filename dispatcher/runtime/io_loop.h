#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>

#include "dispatcher/runtime/io_loop_state.h"

namespace rpcenv {

class Poller;

/// The job of running the events of some sockets and alarms, which one thread has at a time.
///
/// A thread that would sleep until an I/O thread woke it can hold the role and read for itself, which saves that
/// wake-up. It puts the role down before it runs a user's code. A *backstop* thread, which runs none, holds the role
/// when nobody else wants it, and takes it once it has lain for `RoleState::patience`. Any thread may call it, except
/// where it says otherwise.
class IoRole : public std::enable_shared_from_this<IoRole> {
 public:
  /// A holder gives way to those later in this list.
  enum class Holder : std::uint8_t { backstop, worker, caller };

  IoRole() = default;
  IoRole(const IoRole&) = delete;
  IoRole& operator=(const IoRole&) = delete;
  virtual ~IoRole() = default;

  /// The role whose events the calling thread is running, if any.
  static IoRole* running() { return running_; }
  /// The calling thread will take `role`, which may be null, as soon as it has a moment.
  static void expect_back(const IoRole* role) { expected_back_ = role; }
  bool expects_back() const { return expected_back_ == this; }

  /// False if another thread holds it. With no lock held, since it waits for a holder that has promised it.
  [[nodiscard]] bool take();
  /// The backstop is to take it now, if nobody holds it.
  void rouse();
  /// Makes the holder look at `is_called` again.
  virtual void interrupt() noexcept = 0;

  // For the holder.
  /// Runs events until `is_called`. False if it ends sooner, since the role is promised or the events have ended.
  bool attend(Holder holder, const std::atomic<bool>& is_called, Poller& poller);
  /// Runs the events that are ready, for a short while at most.
  void catch_up();
  /// From an event, just before it wakes `heir`, who will want the role. True if the holder will put it down for that.
  bool promise_to(Holder heir);
  void put_down();

  /// The life of the backstop, which holds the role at first. It ends with the events.
  void stand_by(Duration poll);

 protected:
  enum class Wait : std::uint8_t { no, yes };

  /// Call these after posting work that should not wait for the backstop's patience, and as that work runs.
  void on_posted();
  void on_post_run();

 private:
  /// False if there is none: for now or, with a wait, for good.
  virtual bool run_event(Wait wait) noexcept = 0;
  /// The backstop's alarm. Setting it forgets an earlier ring.
  virtual void set_alarm(TimePoint time) noexcept = 0;
  virtual void await_alarm() noexcept = 0;

  bool run(Wait wait);
  void update(RoleState::NewAlarm alarm);

  static inline constinit thread_local IoRole* running_ = nullptr;
  static inline constinit thread_local const IoRole* expected_back_ = nullptr;

  std::mutex mutex_;
  std::condition_variable promise_kept_;
  RoleState state_;
  // The holder's.
  Holder holder_ = Holder::backstop;
  bool has_promised_ = false;
};

}  // namespace rpcenv
