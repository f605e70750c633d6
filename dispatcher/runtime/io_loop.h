#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>

#include "dispatcher/runtime/io_loop_state.h"
#include "dispatcher/runtime/io_watch.h"
#include "dispatcher/runtime/speed_record.h"

namespace rpcenv {

class Poller;

/// The event loop of some sockets and alarms. One thread at a time owns it and runs its events.
///
/// A thread that waits for a message reads that message itself, which saves a wake-up. So the owner is a blocked caller
/// if there is one, or else an idle worker, or else the loop's own I/O thread. The last two sleep in an `IoWatch`, so
/// that a caller can take the loop without waking them. No owner runs a handler. Any thread may call it, unless stated
/// otherwise.
class IoLoop : public std::enable_shared_from_this<IoLoop> {
 public:
  /// `reactor` is an epoll descriptor that is readable while the system has events for the loop.
  explicit IoLoop(int reactor)
      : io_thread_watch_(reactor, IoWatch::Alarm::yes), worker_watch_(reactor, IoWatch::Alarm::no) {}
  IoLoop(const IoLoop&) = delete;
  IoLoop& operator=(const IoLoop&) = delete;
  virtual ~IoLoop() = default;

  /// The I/O loop whose events the calling thread is running, if any.
  static IoLoop* running() { return running_; }

  /// For a caller that is about to block. If it returns true, the caller must go on to `run_for_caller`.
  [[nodiscard]] bool claim();
  /// Runs events until `is_done`, and leaves the loop. A call that `began` long ago leaves it after any event.
  void run_for_caller(TimePoint began, const std::atomic<bool>& is_done, Poller& poller);
  /// Ends the owner's wait for an event, so that a caller checks `is_done` again.
  virtual void interrupt_owner() noexcept = 0;

  /// For an idle worker: runs events, or watches for them, until `is_called`. Returns whether it then owns the loop. It
  /// returns false sooner if the loop has another worker.
  [[nodiscard]] bool run_for_worker(const std::atomic<bool>& is_called, Poller& poller);
  /// Makes that worker check `is_called` again.
  void interrupt_worker();
  /// A worker that owns the loop calls one of these before it runs a message. The second is cheaper, but no thread
  /// reads until the worker comes back, or for up to `IoLoopState::max_unwatched`. It returns the time.
  void release();
  TimePoint leave_briefly();
  /// Takes the loop again, and looks for events. False if another thread has taken it.
  [[nodiscard]] bool come_back();

  /// The body of the I/O thread, which is the first owner. It returns when the loop runs out of work.
  void run_io_thread(Duration poll);

 protected:
  enum class Wait : std::uint8_t { no, yes };

  void on_posted();
  /// No event will ever come again.
  void on_out_of_work();

 private:
  using Role = IoLoopState::Role;
  class Step;

  /// False if no event is ready or, with a wait, if none will ever come.
  virtual bool run_event(Wait wait) noexcept = 0;
  /// Whether events have been collected or posted, and have not run yet. The reactor does not show those.
  virtual bool has_queued_events() const noexcept = 0;

  bool run(Wait wait);
  void pass_on();
  void run_queued();
  void run_until_idle(const std::atomic<bool>& is_called, Poller& poller, Wait wait);
  bool sleep(const IoWatch& watch, Role role);

  static inline constinit thread_local IoLoop* running_ = nullptr;
  static inline constinit thread_local const IoLoop* coming_back_to_ = nullptr;  // Only to compare.

  const IoWatch io_thread_watch_;
  const IoWatch worker_watch_;
  std::mutex mutex_;
  std::condition_variable passed_to_caller_;
  IoLoopState state_;
  std::atomic<bool> is_wanted_ = false;  // A copy from `state_`, for the owner to read without the lock.
  std::atomic<bool> has_ended_ = false;
  // Only the owner uses these.
  SpeedRecord between_calls_;
  TimePoint last_call_ended_;
};

}  // namespace rpcenv
