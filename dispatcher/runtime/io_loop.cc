#include "dispatcher/runtime/io_loop.h"

#include <utility>

#include "dispatcher/runtime/poller.h"

namespace rpcenv {
namespace {

// An owner with work of its own reads for at most this long, so that other threads get their messages too.
constexpr std::chrono::microseconds longest_catch_up(50);

}  // namespace

bool IoLoop::take() {
  std::unique_lock lock(mutex_);
  handed_over_.wait(lock, [this] { return !state_.is_handing_over(); });
  if (!state_.take()) return false;
  owner_ = Owner::caller;  // Only `run_until` can hand the loop over.
  return true;
}

void IoLoop::wake_io_thread() {
  const std::lock_guard lock(mutex_);
  update(state_.wake_io_thread());
}

bool IoLoop::run_until(Owner owner, const std::atomic<bool>& is_called, Poller& poller) {
  owner_ = owner;
  while (!is_called && !is_handing_over_) {
    if (!poller.poll([this] { return run(Wait::no); }) && !run(Wait::yes)) return false;
    if (!is_called) catch_up();
  }
  return !is_handing_over_;
}

void IoLoop::catch_up() {
  if (!run(Wait::no)) return;
  for (const TimePoint end = real_now() + longest_catch_up; run(Wait::no) && real_now() < end;) {
  }
}

bool IoLoop::hand_over_to(Owner next_owner) {
  if (next_owner <= owner_) return false;
  const std::lock_guard lock(mutex_);
  if (!state_.begin_hand_over()) return false;
  is_handing_over_ = true;
  return true;
}

void IoLoop::release() {
  const bool was_handing_over = std::exchange(is_handing_over_, false);
  {
    const std::lock_guard lock(mutex_);
    update(state_.release(real_now()));
  }
  if (was_handing_over) handed_over_.notify_all();
}

void IoLoop::run_io_thread(Duration poll) {
  Poller poller(poll);
  const std::atomic<bool> never_called = false;
  for (run_until(Owner::io_thread, never_called, poller); is_handing_over_;
       run_until(Owner::io_thread, never_called, poller)) {
    release();
    for (bool holds = false; !holds;) {
      await_alarm();
      const std::lock_guard lock(mutex_);
      holds = state_.on_alarm();
    }
  }
}

void IoLoop::on_posted() {
  const std::lock_guard lock(mutex_);
  update(state_.on_posted(expects_back()));
}

void IoLoop::on_post_run() {
  const std::lock_guard lock(mutex_);
  state_.on_post_run();
}

bool IoLoop::run(Wait wait) {
  running_ = this;
  const bool has_run = run_event(wait);
  running_ = nullptr;
  return has_run;
}

void IoLoop::update(IoLoopState::NewAlarm alarm) {
  if (alarm) set_alarm(*alarm);
}

}  // namespace rpcenv
