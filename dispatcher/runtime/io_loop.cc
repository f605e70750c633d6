#include "dispatcher/runtime/io_loop.h"

#include <utility>

#include "dispatcher/runtime/poller.h"

namespace rpcenv {
namespace {

// An owner with work of its own runs queued events for at most this long before it leaves.
constexpr std::chrono::microseconds longest_catch_up(50);
// One wake-up more means little to a call that has lasted this long, so it stops reading the messages of others.
constexpr std::chrono::milliseconds long_call(10);

}  // namespace

/// Holds the lock while the state changes, and then brings the watches into line with it.
class IoLoop::Step {
 public:
  explicit Step(IoLoop& loop) : loop_(loop), lock_(loop.mutex_), before_(loop.state_) {}
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;

  ~Step() {
    const IoLoopState after = loop_.state_;
    loop_.is_wanted_.store(after.is_wanted(), std::memory_order_relaxed);
    set(loop_.io_thread_watch_, before_.io_thread(), after.io_thread());
    set(loop_.worker_watch_, before_.worker(), after.worker());
    lock_.unlock();
    if (after.io_thread().is_woken && !before_.io_thread().is_woken) loop_.io_thread_watch_.wake();
    if (after.worker().is_woken && !before_.worker().is_woken) loop_.worker_watch_.wake();
    if (before_.caller_is_next() && !after.caller_is_next()) loop_.passed_to_caller_.notify_all();
  }

  IoLoopState* operator->() const { return &loop_.state_; }

 private:
  static void set(const IoWatch& watch, const IoLoopState::Watch& before, const IoLoopState::Watch& after) {
    if (after.is_armed != before.is_armed) watch.set_armed(after.is_armed);
    if (after.alarm > before.alarm) watch.set_alarm(after.alarm);
  }

  IoLoop& loop_;
  std::unique_lock<std::mutex> lock_;
  const IoLoopState before_;
};

bool IoLoop::claim() {
  if (!Step(*this)->claim()) return false;
  if (is_wanted_.load(std::memory_order_relaxed)) interrupt_owner();
  return true;
}

void IoLoop::run_for_caller(TimePoint began, const std::atomic<bool>& is_done, Poller& poller) {
  {
    std::unique_lock lock(mutex_);
    passed_to_caller_.wait(lock, [this] { return !state_.caller_is_next(); });
  }
  TimePoint time = began;
  for (; !is_done && time - began < long_call && !has_ended_; time = real_now()) {
    if (!poller.poll([this] { return run(Wait::no); })) run(Wait::yes);
  }
  between_calls_.note_run(std::exchange(last_call_ended_, time), began);
  if (!SpeedRecord::is_brief(time - began)) between_calls_.note(false);
  between_calls_.begin_run(time) ? void(leave_briefly()) : release();
  coming_back_to_ = nullptr;  // It may never call again, so its sends must wake a thread.
}

bool IoLoop::run_for_worker(const std::atomic<bool>& is_called, Poller& poller) {
  coming_back_to_ = nullptr;
  for (bool is_owner = Step(*this)->take(Role::worker);; is_owner = sleep(worker_watch_, Role::worker)) {
    // Until a caller has used the loop, the worker sleeps as its owner, which saves a system call for each message.
    if (is_owner) run_until_idle(is_called, poller, last_call_ended_ == TimePoint() ? Wait::yes : Wait::no);
    const Step step(*this);
    if (is_called) return is_owner;
    if (is_owner) step->release(has_queued_events());
    if (has_ended_ || !step->begin_watch()) return false;
  }
}

void IoLoop::interrupt_worker() {
  if (!Step(*this)->wake_worker()) interrupt_owner();
}

void IoLoop::release() {
  run_queued();
  pass_on();
}

TimePoint IoLoop::leave_briefly() {
  run_queued();
  coming_back_to_ = this;
  const TimePoint time = real_now();
  const Step step(*this);
  step->leave_briefly(has_queued_events(), time);
  return time;
}

bool IoLoop::come_back() {
  coming_back_to_ = nullptr;
  if (!Step(*this)->take(Role::worker)) return false;
  run(Wait::no);
  return true;
}

void IoLoop::run_io_thread(Duration poll) {
  Poller poller(poll);
  for (bool is_owner = true;; is_owner = sleep(io_thread_watch_, Role::io_thread)) {
    if (is_owner) run_until_idle(has_ended_, poller, Wait::no);
    if (is_owner) pass_on();
    if (has_ended_) return;
  }
}

void IoLoop::on_posted() { Step(*this)->on_posted(coming_back_to_ == this); }

void IoLoop::on_out_of_work() {
  has_ended_ = true;
  io_thread_watch_.wake();
}

bool IoLoop::run(Wait wait) {
  running_ = this;
  const bool has_run = run_event(wait);
  running_ = nullptr;
  return has_run;
}

// Releases the loop, and leaves its queued events to the next owner.
void IoLoop::pass_on() {
  const Step step(*this);
  step->release(has_queued_events());
}

void IoLoop::run_queued() {
  if (!has_queued_events()) return;
  for (const TimePoint end = real_now() + longest_catch_up; run(Wait::no) && has_queued_events() && real_now() < end;) {
  }
}

// It also ends if the owner is called or another thread wants the loop. With a wait, only those end it.
void IoLoop::run_until_idle(const std::atomic<bool>& is_called, Poller& poller, Wait wait) {
  const auto must_leave = [&] { return is_called || has_ended_ || is_wanted_.load(std::memory_order_relaxed); };
  while (!must_leave()) {
    if (has_queued_events()) {
      run(Wait::no);
    } else if (!poller.poll([&] { return must_leave() || run(Wait::no); })) {
      if (wait == Wait::no) return;
      run(Wait::yes);
    }
  }
}

// Returns whether the thread has taken the loop afterwards. It has then run the event that woke it.
bool IoLoop::sleep(const IoWatch& watch, Role role) {
  watch.sleep();
  if (!Step(*this)->on_woken(role)) return false;
  run(Wait::no);
  return true;
}

}  // namespace rpcenv
