#include "rpcenv/call.h"

#include <algorithm>

#include <rpcenv/rpc_call_context.h>

#include "rpcenv/handler_scope.h"
#include "serialization/failure.h"

namespace rpcenv::detail {

Call::~Call() {
  if (!answered_) fail({ErrorCode::no_reply, "its handler dropped the call context without an answer", Ran::yes});
}

void Call::answer(BodyPtr reply) {
  if (!answered_.exchange(true)) link_->reply(id_, std::move(reply), HandlerScope::take_flush());
}

void Call::fail(const RpcError& error) { answer(encode_failure(error)); }

Duration Call::time_left() const {
  return deadline_ == never ? Duration::max() : std::max<Duration>(deadline_ - now(), Duration::zero());
}

void CallContext::answer(const AnyMessage& reply) const {
  if (!reply) throw RpcError(ErrorCode::invalid_argument, "an empty Message cannot be a reply");
  call_->answer(reply.body());
}

void CallContext::send_failure(std::string_view text, std::int64_t application_code) const {
  call_->fail({ErrorCode::handler_failed, std::string(text), Ran::yes, application_code});
}

const Peer& CallContext::sender() const { return call_->sender(); }

std::chrono::nanoseconds CallContext::time_left() const { return call_->time_left(); }

bool CallContext::is_cancelled() const { return call_->is_cancelled(); }

}  // namespace rpcenv::detail
