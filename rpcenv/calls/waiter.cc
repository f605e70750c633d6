#include "rpcenv/calls/waiter.h"

#include <utility>

#include "dispatcher/message_loop.h"
#include "dispatcher/runtime/poller.h"
#include "dispatcher/runtime/speed_record.h"
#include "rpcenv/calls/handler_scope.h"

namespace rpcenv::detail {
namespace {

// What this thread does between its blocking calls. Plain data, since a global's destructor may make such a call.
struct CallHistory {
  SpeedRecord speed;
  const IoLoop* last_io_loop = nullptr;  // Only to compare.
  TimePoint last_ended;
};

constinit thread_local CallHistory history;

bool calls_often_through(const IoLoop& io_loop) {
  // A worker runs other handlers after its call, so it will not call again soon.
  if (MessageLoop::current() != nullptr) return false;
  const TimePoint time = real_now();
  if (std::exchange(history.last_io_loop, &io_loop) == &io_loop) {
    history.speed.note(history.last_ended, time);
  } else {
    history.speed.note_long(IoLoopState::max_unowned, time, false);  // It will not take the last I/O loop again.
  }
  return history.speed.is_fast(time);
}

}  // namespace

Waiter::Waiter(Runtime& runtime, std::shared_ptr<IoLoop> io_loop)
    : Completion(Place::blocked_thread),
      io_loop_(std::move(io_loop)),
      calls_often_(io_loop_ && calls_often_through(*io_loop_)),
      owns_io_loop_(io_loop_ && io_loop_->take()),
      completed_(runtime) {
  if (owns_io_loop_) while_owned_.emplace();
}

void Waiter::wait(Duration poll, const WaitReason& reason) {
  // One poller serves the thread, whichever env it waits for.
  thread_local Poller poller(poll);
  poller.set_limit(poll);
  if (owns_io_loop_) {
    const HandlerScope no_handler(nullptr, true);
    io_loop_->run_until(IoLoop::Owner::caller, is_complete_, poller);
    while_owned_.reset();
    io_loop_->release();
    if (!calls_often_ && !io_loop_->expects_back()) io_loop_->wake_io_thread();
  }
  const auto is_complete = [this] { return is_complete_.load(); };
  if (!is_complete() && !poller.poll(is_complete)) {
    std::unique_lock lock(mutex_);
    completed_.wait(lock, is_complete, reason);
  }
  if (!io_loop_) return;
  history.last_ended = real_now();
  SpeedRecord::begin(history.last_ended);
}

void Waiter::invoke(std::exception_ptr /*error*/, Operation& /*operation*/) {
  const bool is_in_io_loop = io_loop_.get() == IoLoop::running();
  if (calls_often_ && is_in_io_loop) io_loop_->hand_over_to(IoLoop::Owner::caller);
  {
    const std::lock_guard lock(mutex_);
    is_complete_ = true;
  }
  if (owns_io_loop_ && !is_in_io_loop) io_loop_->interrupt();
  completed_.notify_one();
}

}  // namespace rpcenv::detail
