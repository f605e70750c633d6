#include "rpcenv/calls/waiter.h"

#include <utility>

#include "dispatcher/runtime/poller.h"
#include "rpcenv/calls/handler_scope.h"

namespace rpcenv::detail {

Waiter::Waiter(Runtime& runtime, std::shared_ptr<IoLoop> io_loop)
    : Completion(Place::blocked_thread),
      io_loop_(std::move(io_loop)),
      owns_io_loop_(io_loop_ && io_loop_->claim()),
      completed_(runtime) {
  if (owns_io_loop_) while_owned_.emplace();
}

void Waiter::wait(Duration poll, const WaitReason& reason) {
  // One poller serves the thread, whichever env it waits for.
  thread_local Poller poller(poll);
  poller.set_limit(poll);
  if (owns_io_loop_) {
    const HandlerScope no_handler(nullptr, true);
    io_loop_->run_for_caller(began_, is_complete_, poller);
    while_owned_.reset();
  }
  const auto is_complete = [this] { return is_complete_.load(); };
  if (!is_complete() && !poller.poll(is_complete)) {
    std::unique_lock lock(mutex_);
    completed_.wait(lock, is_complete, reason);
  }
}

void Waiter::invoke(std::exception_ptr /*error*/, Operation& /*operation*/) {
  {
    const std::lock_guard lock(mutex_);
    is_complete_ = true;
  }
  if (owns_io_loop_ && io_loop_.get() != IoLoop::running()) io_loop_->interrupt_owner();
  completed_.notify_one();
}

}  // namespace rpcenv::detail
