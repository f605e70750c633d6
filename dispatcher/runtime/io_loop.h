#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>

#include "dispatcher/runtime/io_loop_state.h"

namespace rpcenv {

class Poller;

/// The event loop of some sockets and alarms. One thread at a time owns it and runs its events.
///
/// A thread that waits for a message can own the loop and read the message itself, which saves a wake-up. It releases
/// the loop before it runs user code. Each loop also has an I/O thread, which runs no user code. That thread takes the
/// loop if it has had no owner for `IoLoopState::max_unowned`. Any thread may call it, unless stated otherwise.
class IoLoop : public std::enable_shared_from_this<IoLoop> {
 public:
  /// An owner hands the loop over only to a kind that is later in this list.
  enum class Owner : std::uint8_t { io_thread, worker, caller };

  IoLoop() = default;
  IoLoop(const IoLoop&) = delete;
  IoLoop& operator=(const IoLoop&) = delete;
  virtual ~IoLoop() = default;

  /// The I/O loop whose events the calling thread is running, if any.
  static IoLoop* running() { return running_; }
  /// Notes that the calling thread will soon take `io_loop`, which may be null.
  static void expect_back(const IoLoop* io_loop) { expected_back_ = io_loop; }
  bool expects_back() const { return expected_back_ == this; }

  /// False if another thread owns the loop. Call it with no lock held, since it waits for a hand-over in progress.
  [[nodiscard]] bool take();
  /// Makes the I/O thread take the loop now, if it has no owner.
  void wake_io_thread();
  /// Makes the owner check `is_called` again.
  virtual void interrupt() noexcept = 0;

  // The next four are for the owner. This runs events until `is_called`. It returns false if it ends sooner, because
  // the loop is being handed over or has run out of work.
  bool run_until(Owner owner, const std::atomic<bool>& is_called, Poller& poller);
  /// Runs the events that are ready, for a short while at most.
  void catch_up();
  /// Call it in an event, just before waking `next_owner`. True if the owner will release the loop for that thread.
  bool hand_over_to(Owner next_owner);
  void release();

  /// The body of the I/O thread, which is the first owner. It returns when the loop runs out of work.
  void run_io_thread(Duration poll);

 protected:
  enum class Wait : std::uint8_t { no, yes };

  /// Call these after posting urgent work, and when that work runs. They wake the I/O thread if it is needed.
  void on_posted();
  void on_post_run();

 private:
  /// False if no event is ready or, with a wait, if none will ever come.
  virtual bool run_event(Wait wait) noexcept = 0;
  /// The alarm that wakes the I/O thread. Setting it clears an earlier expiry.
  virtual void set_alarm(TimePoint time) noexcept = 0;
  virtual void await_alarm() noexcept = 0;

  bool run(Wait wait);
  void update(IoLoopState::NewAlarm alarm);

  static inline constinit thread_local IoLoop* running_ = nullptr;
  static inline constinit thread_local const IoLoop* expected_back_ = nullptr;

  std::mutex mutex_;
  std::condition_variable handed_over_;
  IoLoopState state_;
  // Only the owner uses these.
  Owner owner_ = Owner::io_thread;
  bool is_handing_over_ = false;
};

}  // namespace rpcenv
