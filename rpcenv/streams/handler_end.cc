#include "rpcenv/streams/handler_end.h"

#include "serialization/frames/failure.h"

namespace rpcenv::detail {

HandlerEnd::HandlerEnd(std::shared_ptr<Caller> user, Link& link, std::string lane, CallId call,
                       std::uint64_t input_type, std::shared_ptr<Interception> interception)
    : StreamEnd(std::move(user), nullptr, input_type),
      link_(link.shared_from_this()),
      lane_(std::move(lane)),
      call_(call),
      interception_(std::move(interception)) {}

void HandlerEnd::accept(std::shared_ptr<AcceptedWork> work, bool is_progress) {
  work_ = std::move(work);
  attach(*link_, {call_, false});
  number_ = work_->open(share(), is_progress);
  if (number_ == 0) throw RpcError(ErrorCode::endpoint_stopped, "the endpoint has stopped");
  if (is_answered_) work_->close(number_);  // A stop has given it up meanwhile.
  link_->send_control({frames::Stream{{call_, false}, StreamSignal::accept}});
  link_->watch(call_, [weak = weak_from_this()](const RpcError& why) {
    when_unlocked([weak, why = RpcError(why.code(), std::string(why.reason()), Ran::yes)] {
      // Once its asker has released it, all its items are here and it needs no connection.
      if (const auto stream = weak.lock(); stream && !stream->writer.discards()) stream->abort(why);
    });
  });
}

void HandlerEnd::answer(BodyPtr reply, ReplyMode mode) {
  cancellation_->dismiss();
  reader.end(describe({ErrorCode::cancelled, "it has been answered", Ran::yes}), Items::dropped);
  answer_after_items(std::move(reply), mode);
}

// Only the first call counts, and one with no reply comes after the writer has failed.
void HandlerEnd::answer_after_items(BodyPtr reply, ReplyMode mode) {
  writer.finish([self = share(), reply = std::move(reply), mode](const std::optional<RpcError>& error) {
    self->send_answer(error ? encode_failure({error->code(), std::string(error->reason()), Ran::yes}) : reply, mode);
  });
}

void HandlerEnd::send_answer(BodyPtr reply, ReplyMode mode) {
  close();
  if (BodyPtr failure = link_->reply(lane_, call_, reply, Flush::posted, mode)) reply = std::move(failure);
  is_answered_ = true;
  work_->close(number_);
  if (!interception_) return;
  is_failure(*reply) ? interception_->end_elsewhere(decode_failure(*reply))
                     : interception_->end_elsewhere(std::nullopt, std::move(reply));
}

void HandlerEnd::on_given_up() {
  abort({ErrorCode::endpoint_stopped, "the endpoint stopped in the middle of it", Ran::yes});
}

RpcError HandlerEnd::describe(const RpcError& why) const {
  return why.within("stream from " + to_string(link_->peer()));
}

}  // namespace rpcenv::detail
