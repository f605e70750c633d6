#include "dispatcher/runtime/io_loop.h"

#include <utility>

#include "dispatcher/runtime/poller.h"

namespace rpcenv {
namespace {

// A holder that has work of its own goes on reading for this long, so that other threads get theirs too.
constexpr std::chrono::microseconds longest_catch_up(50);

}  // namespace

bool IoRole::take() {
  std::unique_lock lock(mutex_);
  promise_kept_.wait(lock, [this] { return !state_.is_promised(); });
  if (!state_.take()) return false;
  holder_ = Holder::caller;  // It promises nothing unless it attends.
  return true;
}

void IoRole::rouse() {
  const std::lock_guard lock(mutex_);
  update(state_.rouse());
}

bool IoRole::attend(Holder holder, const std::atomic<bool>& is_called, Poller& poller) {
  holder_ = holder;
  while (!is_called && !has_promised_) {
    if (!poller.poll([this] { return run(Wait::no); }) && !run(Wait::yes)) return false;
    if (!is_called) catch_up();
  }
  return !has_promised_;
}

void IoRole::catch_up() {
  if (!run(Wait::no)) return;
  for (const TimePoint end = real_now() + longest_catch_up; run(Wait::no) && real_now() < end;) {
  }
}

bool IoRole::promise_to(Holder heir) {
  if (heir <= holder_) return false;
  const std::lock_guard lock(mutex_);
  if (!state_.promise()) return false;
  has_promised_ = true;
  return true;
}

void IoRole::put_down() {
  const bool had_promised = std::exchange(has_promised_, false);
  {
    const std::lock_guard lock(mutex_);
    update(state_.put_down(real_now()));
  }
  if (had_promised) promise_kept_.notify_all();
}

void IoRole::stand_by(Duration poll) {
  Poller poller(poll);
  const std::atomic<bool> never_called = false;
  for (attend(Holder::backstop, never_called, poller); has_promised_; attend(Holder::backstop, never_called, poller)) {
    put_down();
    for (bool holds = false; !holds;) {
      await_alarm();
      const std::lock_guard lock(mutex_);
      holds = state_.on_alarm();
    }
  }
}

void IoRole::on_posted() {
  const std::lock_guard lock(mutex_);
  update(state_.on_posted(expects_back()));
}

void IoRole::on_post_run() {
  const std::lock_guard lock(mutex_);
  state_.on_post_run();
}

bool IoRole::run(Wait wait) {
  running_ = this;
  const bool has_run = run_event(wait);
  running_ = nullptr;
  return has_run;
}

void IoRole::update(RoleState::NewAlarm alarm) {
  if (alarm) set_alarm(*alarm);
}

}  // namespace rpcenv
