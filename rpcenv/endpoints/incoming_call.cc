#include "rpcenv/endpoints/incoming_call.h"

#include <algorithm>

#include <rpcenv/rpc_call_context.h>

#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/handler_scope.h"
#include "rpcenv/endpoints/hosted_endpoint.h"
#include "serialization/base/refusals.h"
#include "serialization/frames/failure.h"

namespace rpcenv {
namespace detail {

namespace {

const BodyPtr& body_of(const AnyMessage& reply) {
  if (!reply) throw RpcError(ErrorCode::invalid_argument, "an empty Message cannot be a reply");
  return reply.body();
}

class RouteToAsker final : public ReplyRoute {
 public:
  explicit RouteToAsker(std::shared_ptr<IncomingCall> call) : ReplyRoute(call->sender()), call_(std::move(call)) {}

  const CallOwner& replier() const override { return call_->endpoint(); }
  bool start(BodyPtr reply, CallId ticket) const override { return call_->answer_when_room(std::move(reply), ticket); }
  bool withdraw(const RpcError& error) const override { return call_->withdraw_answer(error); }

 private:
  const std::shared_ptr<IncomingCall> call_;
};

}  // namespace

IncomingCall::~IncomingCall() {
  if (answered_ || endpoint_->host().state.is_inherited()) return;
  persist([this] { fail({ErrorCode::no_reply, "its handler dropped the call context without an answer", Ran::yes}); });
}

void IncomingCall::answer(BodyPtr reply) {
  endpoint_->host().state.check_not_inherited();
  if (!answered_.exchange(true))
    link_->reply(id_, std::move(reply), HandlerScope::take_flush(), mode_.load(std::memory_order_relaxed));
}

void IncomingCall::fail(const RpcError& error) { answer(encode_failure(error)); }

bool IncomingCall::answer_when_room(BodyPtr reply, CallId ticket) {
  if (answered_.exchange(true)) return false;
  link_->reply_when_room(id_, std::move(reply), ticket, HandlerScope::take_flush());
  return true;
}

bool IncomingCall::withdraw_answer(const RpcError& error) {
  if (!link_->withdraw_reply(id_)) return false;
  link_->reply(id_, encode_failure(error), Flush::posted);
  return true;
}

bool IncomingCall::is_cancelled() const {
  return endpoint_->host().state.is_inherited() || link_->is_cancelled(id_) || time_left() == Duration::zero();
}

Duration IncomingCall::time_left() const {
  return deadline_ == never ? Duration::max()
                            : std::max<Duration>(deadline_ - endpoint_->home().now(), Duration::zero());
}

}  // namespace detail

void AnyCallContext::answer(const AnyMessage& reply) const { call_->answer(detail::body_of(reply)); }

void AnyCallContext::start_answer(const AnyMessage& reply, detail::CompletionPtr completion) const {
  call_->endpoint().home().start({detail::CallKind::reply, std::make_shared<detail::RouteToAsker>(call_),
                                  detail::body_of(reply), 0, Duration::max()},
                                 std::move(completion));
}

void AnyCallContext::send_failure(std::string_view text, std::int64_t application_code) const {
  call_->fail({ErrorCode::handler_failed, std::string(text), Ran::yes, application_code});
}

const Peer& AnyCallContext::sender() const { return call_->sender(); }

std::chrono::nanoseconds AnyCallContext::time_left() const { return call_->time_left(); }

bool AnyCallContext::is_cancelled() const { return call_->is_cancelled(); }

}  // namespace rpcenv
