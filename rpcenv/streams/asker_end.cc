#include "rpcenv/streams/asker_end.h"

#include "rpcenv/calls/envelope.h"
#include "rpcenv/calls/handler_scope.h"
#include "serialization/base/text.h"

namespace rpcenv::detail {
namespace {

// Nothing shows whether another thread is about to read. If none ever has, none is likely to.
constexpr Duration patience_for_first_read = std::chrono::seconds(2);

}  // namespace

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

void AskerEnd::on_both_blocked() {
  if (!is_watched_.exchange(true)) when_unlocked([self = share()] { self->watch_for_deadlock(); });
}

void AskerEnd::watch_for_deadlock() {
  const auto moved = [this] { return std::pair(reader.reads(), writer.writes()); };
  const Duration patience = reader.reads() == 0 ? patience_for_first_read : *caller->conf().ask_timeout;
  deadlock_timer_ = caller->start_timer(patience, [this, self = share(), moved, before = moved(), patience] {
    is_watched_ = false;
    reader.resume();
    if (!reader.are_both_blocked() || moved() != before) return;
    abort(
        {ErrorCode::would_deadlock,
         fmt::format("both ends have waited to write for {}, and this one has not read the items that fill its buffer "
                     "(spark.rpc.streams.maxSize); read while you write",
                     rpcenv::describe(patience)),
         Ran::yes});
  });
}

void AskerEnd::on_dropped() {
  if (caller->state().is_inherited()) return;
  // Like a send, the call ends here once it is queued. So no stop or shutdown cancels it.
  if (writer.release([user = caller](CallId call) { user->decide(call, nullptr, nullptr); })) return;
  abort({ErrorCode::cancelled, "its last handle was dropped", Ran::maybe});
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
  caller->cancel(deadlock_timer_);
}

BodyPtr AskerEnd::reply() const {
  if (const auto failure = reader.failure()) throw RpcError(*failure);
  if (!reply_) throw describe(given_up(GiveUp::cancelled, Ran::maybe));
  if (const auto fault = check_reply(CallKind::stream, *route(), *reply_)) std::rethrow_exception(fault);
  return reply_;
}

RpcError AskerEnd::describe(const RpcError& why) const {
  return why.within(detail::describe(CallKind::stream, *route()));
}

}  // namespace rpcenv::detail
