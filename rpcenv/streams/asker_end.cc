#include "rpcenv/streams/asker_end.h"

#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/fail_over.h"
#include "rpcenv/calls/handler_scope.h"
#include "serialization/base/text.h"

namespace rpcenv::detail {
namespace {

// We cannot know whether another thread will read. If the stream was never read, it probably will not be.
constexpr Duration wait_for_first_read = std::chrono::seconds(2);

}  // namespace

std::shared_ptr<AskerEnd> AskerEnd::open(Request request, std::uint64_t output_type) {
  request.ref->caller->state().check_not_inherited();
  auto end =
      std::make_shared<AskerEnd>(request.ref->caller, RefState::present(RpcEndpointRef(request.ref)), output_type);
  end->is_download = request.timeout_bounds == Request::Timeout::nothing;
  request.stream = end;
  const std::shared_ptr<Call> call = make_call(std::move(request));
  end->call_ = call;
  call->start(continue_with(std::bind_front(&AskerEnd::on_outcome, end)), HandlerScope::take_flush());
  return end;
}

void AskerEnd::abort_call(Abort cause) const {
  if (const auto call = call_.lock()) call->abort(cause);
}

void AskerEnd::on_both_blocked() {
  if (checks_for_deadlock_.exchange(true)) return;
  when_unlocked([this, self = share(this)] {
    const auto moved = [this] { return std::pair(reader.reads(), writer.writes()); };
    const Duration limit = reader.reads() == 0 ? wait_for_first_read : *caller->conf().ask_timeout;
    timers_.start_timer(*caller, limit, [this, self, moved, before = moved(), limit] {
      checks_for_deadlock_ = false;
      reader.resume();
      if (!reader.are_both_blocked() || moved() != before) return;
      abort({ErrorCode::would_deadlock,
             fmt::format(
                 "both ends have waited to write for {}, and this one has not read the items that fill its buffer "
                 "(spark.rpc.streams.maxSize); read while you write",
                 rpcenv::describe(limit)),
             Ran::yes});
    });
  });
}

void AskerEnd::on_dropped() {
  if (caller->state().is_inherited()) return;
  // Like a send, the call ends here once it is queued. So no stop or shutdown cancels it.
  if (writer.release([user = caller](CallId id) {
        if (const auto call = user->find(id)) call->complete();
      }))
    return;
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
  timers_.abort(Abort::cancelled);
}

BodyPtr AskerEnd::reply() const {
  if (const auto failure = reader.failure()) throw RpcError(*failure);
  if (!reply_) throw describe(error_for(Abort::cancelled, Ran::maybe));
  if (const auto fault = check_reply(*reply_)) throw describe(*fault);
  return reply_;
}

}  // namespace rpcenv::detail
