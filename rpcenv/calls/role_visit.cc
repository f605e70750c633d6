#include "rpcenv/calls/role_visit.h"

#include <utility>

#include "dispatcher/message_loop.h"
#include "dispatcher/runtime/promptness.h"
#include "rpcenv/calls/handler_scope.h"

namespace rpcenv::detail {
namespace {

// What the calling thread does between its blocking calls. Plain data, since a global's destructor may make one.
struct Habit {
  Promptness promptness;
  const IoRole* last_role = nullptr;  // Only to compare.
  TimePoint last_ended;
};
constinit thread_local Habit habit;

bool is_regular_at(const IoRole& role) {
  const TimePoint time = real_now();
  if (std::exchange(habit.last_role, &role) == &role) {
    habit.promptness.note(habit.last_ended, time);
  } else {
    habit.promptness.note_long(RoleState::patience, time, false);  // It will not be back for the last one.
  }
  return habit.promptness.is_prompt(time);
}

}  // namespace

void RoleVisit::Notice::before_decision() const {
  if (is_regular_ && role_.get() == IoRole::running()) role_->promise_to(IoRole::Holder::caller);
}

void RoleVisit::Notice::after_decision() const {
  if (holds_ && role_.get() != IoRole::running()) role_->interrupt();
}

RoleVisit::RoleVisit(std::shared_ptr<IoRole> role) {
  if (!role) return;
  // After a handler's call comes whatever its loop does next, which the handler's habits say nothing about.
  notice_.is_regular_ = MessageLoop::current() == nullptr && is_regular_at(*role);
  notice_.holds_ = role->take();
  notice_.role_ = std::move(role);
  if (notice_.holds_) while_held_.emplace();
}

RoleVisit::~RoleVisit() {
  leave();
  if (!notice_.role_) return;
  habit.last_ended = real_now();
  Promptness::begin(habit.last_ended);
}

void RoleVisit::read_until(const std::atomic<bool>& is_decided, Poller& poller) {
  if (!notice_.holds_) return;
  const HandlerScope no_handler(nullptr, true);
  notice_.role_->attend(IoRole::Holder::caller, is_decided, poller);
  leave();
}

void RoleVisit::leave() {
  if (!std::exchange(notice_.holds_, false)) return;
  while_held_.reset();
  notice_.role_->put_down();
  if (!notice_.is_regular_ && !notice_.role_->expects_back()) notice_.role_->rouse();
}

}  // namespace rpcenv::detail
