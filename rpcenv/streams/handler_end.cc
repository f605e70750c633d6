#include "rpcenv/streams/handler_end.h"

#include <optional>
#include <utility>

#include "rpcenv/calls/caller.h"
#include "serialization/frames/failure.h"

namespace rpcenv::detail {

HandlerEnd::HandlerEnd(Caller& home, Link& link, std::string lane, CallId call, std::uint64_t input_type,
                       std::shared_ptr<CallContext> context)
    : StreamEnd(home.share(), nullptr, input_type),
      link_(link.shared_from_this()),
      lane_(std::move(lane)),
      call_(call),
      context_(std::move(context)) {}

void HandlerEnd::accept(EndpointState& endpoint, bool is_progress) {
  if (endpoint.has_given_up()) throw RpcError(ErrorCode::endpoint_stopped, "the endpoint has stopped");
  attach(*link_, {call_, false});
  link_->send_control({frames::Stream{{call_, false}, StreamSignal::accept}});
  join(endpoint, share(this), endpoint.delay_stop(is_progress));
  link_->watch(call_, [weak = weak_from_this()](const RpcError& why) {
    // Once its asker has released it, all its items are here and it needs no connection.
    const auto stream = weak.lock();
    if (stream && !stream->writer.discards()) stream->abort({why.code(), std::string(why.reason()), Ran::yes});
  });
  if (endpoint.has_given_up()) on_stop_step(StopStep::all_calls);
}

void HandlerEnd::answer(BodyPtr reply, ReplyMode mode) {
  is_answered_ = true;
  reader.end(describe({ErrorCode::cancelled, "it has been answered", Ran::yes}), Items::dropped);
  answer_after_items(std::move(reply), mode);
}

// Only the first call counts. One with no reply comes after the writer has failed.
void HandlerEnd::answer_after_items(BodyPtr reply, ReplyMode mode) {
  writer.finish([this, self = share(this), reply = std::move(reply), mode](const std::optional<RpcError>& error) {
    close();
    const BodyPtr answer = error ? encode_failure({error->code(), std::string(error->reason()), Ran::yes}) : reply;
    const BodyPtr failure = link_->reply(lane_, call_, answer, Flush::posted, mode);
    if (context_) context_->end_with(failure ? failure : answer);
    leave();
  });
}

void HandlerEnd::before_abort() {
  if (!is_answered_) cancellation.request_stop();
}

void HandlerEnd::on_stop_step(StopStep step) {
  if (step == StopStep::all_calls)
    abort({ErrorCode::endpoint_stopped, "the endpoint stopped in the middle of it", Ran::yes});
}

}  // namespace rpcenv::detail
