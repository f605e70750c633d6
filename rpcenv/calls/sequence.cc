#include "rpcenv/calls/sequence.h"

namespace rpcenv::detail {

void Sequence::start(Caller& caller, CallRequest request, CallId ticket) {
  caller_ = caller.share();
  request_ = std::move(request);
  ticket_ = ticket;
  try {
    begin();
  } catch (...) {
    finish(std::current_exception());
  }
}

void Sequence::give_up(CallId /*ticket*/, GiveUp cause) { give_up_steps(cause); }

std::optional<GiveUp> Sequence::why_given_up() const {
  const std::lock_guard lock(mutex_);
  return cause_;
}

void Sequence::finish(std::exception_ptr error, BodyPtr reply) {
  caller_->decide(ticket_, std::move(error), std::move(reply));
  give_up_steps(GiveUp::cancelled);
}

CallId Sequence::take_step(const std::shared_ptr<Caller>& through, CallRequest request, Continuation next,
                           bool is_users) {
  std::unique_lock lock(mutex_);
  if (const auto cause = cause_) {
    lock.unlock();
    next(failure_of(request.kind, *request.route, given_up(*cause, Ran::no)), nullptr);
    return 0;
  }
  request.is_accepted_work = request_.is_accepted_work;
  const std::uint64_t number = ++last_number_;
  steps_.emplace(number, Step{through});
  lock.unlock();

  Continuation go_on = [self = shared_from_this(), number, next = std::move(next)](std::exception_ptr error,
                                                                                   BodyPtr reply) {
    self->on_step(number, next, std::move(error), std::move(reply));
  };
  const CallId call = is_users ? through->start(std::move(request), continue_with(std::move(go_on)), Flush::posted)
                               : through->start_step(std::move(request), std::move(go_on));
  lock.lock();
  if (const auto step = steps_.find(number); step != steps_.end()) step->second.call = call;
  const auto cause = cause_;
  lock.unlock();
  if (cause) through->give_up(call, *cause);
  return call;
}

void Sequence::on_step(std::uint64_t number, const Continuation& next, std::exception_ptr error, BodyPtr reply) try {
  {
    const std::lock_guard lock(mutex_);
    steps_.erase(number);
  }
  next(std::move(error), std::move(reply));
} catch (...) {
  finish(std::current_exception());
}

void Sequence::give_up_steps(GiveUp cause) {
  std::unique_lock lock(mutex_);
  if (cause_) return;
  cause_ = cause;
  const auto steps = std::exchange(steps_, {});
  lock.unlock();
  for (const auto& [number, step] : steps) step.caller->give_up(step.call, cause);
}

}  // namespace rpcenv::detail
