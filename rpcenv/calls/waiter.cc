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
  Promptness promptness;
  const IoRole* last_role = nullptr;  // Only to compare.
  TimePoint last_ended;
};

constinit thread_local CallHistory history;

bool calls_often_through(const IoRole& role) {
  // A worker goes on with other handlers after its call, so its history says nothing.
  if (MessageLoop::current() != nullptr) return false;
  const TimePoint time = real_now();
  if (std::exchange(history.last_role, &role) == &role) {
    history.promptness.note(history.last_ended, time);
  } else {
    history.promptness.note_long(RoleState::patience, time, false);  // It will not come back for the last role.
  }
  return history.promptness.is_prompt(time);
}

}  // namespace

Waiter::Waiter(Runtime& runtime, std::shared_ptr<IoRole> role)
    : Completion(Place::blocked_thread),
      role_(std::move(role)),
      calls_often_(role_ && calls_often_through(*role_)),
      holds_role_(role_ && role_->take()),
      completed_(runtime) {
  if (holds_role_) while_held_.emplace();
}

void Waiter::wait(Duration poll, const WaitReason& reason) {
  // What a poller learns is about its thread, whichever env that waits for.
  thread_local Poller poller(poll);
  poller.set_limit(poll);
  if (holds_role_) {
    const HandlerScope no_handler(nullptr, true);
    role_->attend(IoRole::Holder::caller, is_complete_, poller);
    while_held_.reset();
    role_->put_down();
    if (!calls_often_ && !role_->expects_back()) role_->rouse();
  }
  const auto is_complete = [this] { return is_complete_.load(); };
  if (!is_complete() && !poller.poll(is_complete)) {
    std::unique_lock lock(mutex_);
    completed_.wait(lock, is_complete, reason);
  }
  if (!role_) return;
  history.last_ended = real_now();
  Promptness::begin(history.last_ended);
}

void Waiter::invoke(std::exception_ptr /*error*/, Operation& /*operation*/) {
  const bool is_in_role = role_.get() == IoRole::running();
  if (calls_often_ && is_in_role) role_->promise_to(IoRole::Holder::caller);
  {
    const std::lock_guard lock(mutex_);
    is_complete_ = true;
  }
  if (holds_role_ && !is_in_role) role_->interrupt();
  completed_.notify_one();
}

}  // namespace rpcenv::detail
