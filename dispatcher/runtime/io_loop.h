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
/// A thread that would sleep until an I/O thread woke it can hold the I/O loop and read for itself, which saves that
/// wake-up. It puts the I/O loop down before it runs a user's code. A *I/O thread* thread, which runs none, holds the
/// I/O loop when nobody else wants it, and takes it once it has lain for `IoLoopState::max_unowned`. Any thread may
/// call it, except where it says otherwise.
class IoLoop : public std::enable_shared_from_this<IoLoop> {
 public:
  /// A owner gives way to those later in this list.
  enum class Owner : std::uint8_t { io_thread, worker, caller };

  IoLoop() = default;
  IoLoop(const IoLoop&) = delete;
  IoLoop& operator=(const IoLoop&) = delete;
  virtual ~IoLoop() = default;

  /// The I/O loop whose events the calling thread is running, if any.
  static IoLoop* running() { return running_; }
  /// The calling thread will take `io_loop`, which may be null, as soon as it has a moment.
  static void expect_back(const IoLoop* io_loop) { expected_back_ = io_loop; }
  bool expects_back() const { return expected_back_ == this; }

  /// False if another thread holds it. With no lock held, since it waits for a owner that has promised it.
  [[nodiscard]] bool take();
  /// The I/O thread is to take it now, if nobody holds it.
  void wake_io_thread();
  /// Makes the owner look at `is_called` again.
  virtual void interrupt() noexcept = 0;

  // For the owner.
  /// Runs events until `is_called`. False if it ends sooner, since the I/O loop is promised or the events have ended.
  bool run_until(Owner owner, const std::atomic<bool>& is_called, Poller& poller);
  /// Runs the events that are ready, for a short while at most.
  void catch_up();
  /// From an event, just before it wakes `next_owner`, who will want the I/O loop. True if the owner will put it down
  /// for that.
  bool hand_over_to(Owner next_owner);
  void release();

  /// The life of the I/O thread, which holds the I/O loop at first. It ends with the events.
  void run_io_thread(Duration poll);

 protected:
  enum class Wait : std::uint8_t { no, yes };

  /// Call these after posting work that should not wait for the I/O thread's patience, and as that work runs.
  void on_posted();
  void on_post_run();

 private:
  /// False if there is none: for now or, with a wait, for good.
  virtual bool run_event(Wait wait) noexcept = 0;
  /// The I/O thread's alarm. Setting it forgets an earlier ring.
  virtual void set_alarm(TimePoint time) noexcept = 0;
  virtual void await_alarm() noexcept = 0;

  bool run(Wait wait);
  void update(IoLoopState::NewAlarm alarm);

  static inline constinit thread_local IoLoop* running_ = nullptr;
  static inline constinit thread_local const IoLoop* expected_back_ = nullptr;

  std::mutex mutex_;
  std::condition_variable handed_over_;
  IoLoopState state_;
  // The owner's.
  Owner owner_ = Owner::io_thread;
  bool is_handing_over_ = false;
};

}  // namespace rpcenv
