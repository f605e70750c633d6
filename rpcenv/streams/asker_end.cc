#include "rpcenv/streams/asker_end.h"

#include "rpcenv/calls/envelope.h"
#include "rpcenv/calls/handler_scope.h"

namespace rpcenv::detail {

void AskerEnd::open(CallRequest request) {
  request.opens = this;
  auto end = [self = share()](const std::exception_ptr& error, BodyPtr reply) {
    self->on_outcome(error, std::move(reply));
  };
  call_ = caller->start(std::move(request), continue_with(std::move(end)), HandlerScope::take_flush());
}

void AskerEnd::limit_opening(TimePoint limit) {
  opening_limit_ = limit;
  if (limit == never || !is_opening_) return;
  timer_ = caller->start_timer(limit - caller->now(), [self = share()] {
    if (self->is_opening_) self->time_out();
  });
  if (!is_opening_) stop_timer();
}

void AskerEnd::stop_timer() {
  is_opening_ = false;
  when_unlocked([user = caller, timer = timer_.exchange(0)] { user->cancel(timer); });
}

void AskerEnd::on_accepted() { stop_timer(); }

void AskerEnd::on_detached() {
  if (!is_opening_.exchange(true)) limit_opening(opening_limit_);
}

void AskerEnd::on_outcome(const std::exception_ptr& error, BodyPtr reply) {
  const std::optional<RpcError> failure = error_in(error);
  reply_ = std::move(reply);
  close();
  writer.fail(
      failure ? *failure : describe({ErrorCode::cancelled, "its handler has replied, and reads no more", Ran::yes}),
      Items::dropped);
  reader.end(failure, Items::kept);
  stop_timer();
}

BodyPtr AskerEnd::reply() const {
  if (const auto failure = reader.failure()) throw RpcError(*failure);
  if (const auto fault = check_reply(CallKind::stream, *route(), *reply_)) std::rethrow_exception(fault);
  return reply_;
}

RpcError AskerEnd::describe(const RpcError& why) const {
  return why.within(detail::describe(CallKind::stream, *route()));
}

}  // namespace rpcenv::detail
