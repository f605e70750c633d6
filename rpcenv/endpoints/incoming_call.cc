#include "rpcenv/endpoints/incoming_call.h"

#include <algorithm>

#include <rpcenv/rpc_call_context.h>

#include "rpcenv/calls/call_extras.h"
#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/handler_scope.h"
#include "rpcenv/endpoints/hosted_endpoint.h"
#include "rpcenv/endpoints/reception.h"
#include "rpcenv/streams/handler_end.h"
#include "serialization/frames/failure.h"

namespace rpcenv {
namespace detail {

namespace {

const BodyPtr& reply_body(const AnyMessage& reply) {
  if (!reply) throw RpcError(ErrorCode::invalid_argument, "an empty Message cannot be a reply");
  return reply.body();
}

class RouteToAsker final : public ReplyRoute {
 public:
  RouteToAsker(std::shared_ptr<IncomingCall> call, BodyPtr reply)
      : ReplyRoute(call->sender()), call_(std::move(call)), reply_(std::move(reply)) {}

  const CallOwner& replier() const override { return call_->endpoint(); }
  bool start(CallId ticket) const override { return IncomingCall::answer_when_room(call_, reply_, ticket); }
  bool withdraw(const std::optional<RpcError>& error) const override {
    call_->set_mode(ReplyMode::assured);
    call_->answer(error ? encode_failure(*error) : reply_);
    return true;
  }

 private:
  const std::shared_ptr<IncomingCall> call_;
  const BodyPtr reply_;
};

}  // namespace

IncomingCall::~IncomingCall() {
  if (answered_) return;
  if (endpoint_->host().state.is_inherited()) {
    metered_.abandon();
    return;
  }
  fail({ErrorCode::no_reply, "its handler dropped the call context without an answer", Ran::yes});
}

bool IncomingCall::accept_stream(std::uint64_t input_type, bool is_progress) try {
  auto interception = reception_ ? std::shared_ptr<Interception>(reception_, &reception_->interception) : nullptr;
  stream_ = std::make_shared<HandlerEnd>(endpoint_->home().share(), *link_, endpoint_->name(), id_, input_type,
                                         std::move(interception));
  stream_->accept({endpoint_, &endpoint_->work()}, is_progress);
  watch_deadline();
  return true;
} catch (const RpcError& error) {
  std::exchange(stream_, nullptr)->close();
  fail(error);
  return false;
}

void IncomingCall::outlive_handler() {
  if (answered_) return;
  metered_.open();
  if (answered_) metered_.close();  // On another thread, which may have missed that.
}

void IncomingCall::await_answer(const std::shared_ptr<IncomingCall>& call, bool is_progress) {
  if (call->wait_ == not_awaited || call->stream_) return;
  AcceptedWork& work = call->endpoint_->work();
  const std::uint64_t number = work.open(call, is_progress);
  if (std::uint64_t none = 0; !call->wait_.compare_exchange_strong(none, number)) return work.close(number);
  if (work.is_stopping()) call->on_stopping();
}

void IncomingCall::on_stopping() {
  const std::uint64_t number = wait_;
  if (number == 0 || number == not_awaited) return;
  cancellation()->add([endpoint = endpoint_, number] { endpoint->work().close(number); });
  watch_deadline();
}

// After the answer is queued, or a shutdown could close the connection before it.
void IncomingCall::end_wait() {
  const std::uint64_t number = wait_.exchange(not_awaited);
  if (number != 0 && number != not_awaited) endpoint_->work().close(number);
}

// False if it has been answered.
bool IncomingCall::begin_answer(const Body& reply) {
  if (answered_.exchange(true)) return false;
  metered_.end(is_failure(reply));
  if (is_watched_) cancellation_->dismiss();
  if (const CallId timer = timer_.load())
    when_unlocked([caller = endpoint_->home().share(), timer] { caller->cancel(timer); });
  return true;
}

void IncomingCall::answer(BodyPtr reply) {
  endpoint_->host().state.check_not_inherited();
  if (const auto fault = link_->check_size("reply", reply->size())) reply = encode_failure(*fault);
  if (!begin_answer(*reply)) return;
  if (stream_) return stream_->answer(std::move(reply), mode_.load(std::memory_order_relaxed));
  const BodyPtr shown = reception_ ? reply : nullptr;
  const BodyPtr failure = link_->reply(endpoint_->name(), id_, std::move(reply), HandlerScope::take_flush(),
                                       mode_.load(std::memory_order_relaxed));
  if (failure) metered_.fail_after_all();
  if (shown) tell_interceptors(failure ? failure : shown);
  end_wait();
}

void IncomingCall::tell_interceptors(const BodyPtr& reply) const {
  Interception& interception = reception_->interception;
  if (!interception.awaits_outcome()) return;
  const auto end = IoScope::is_entered() || LockScope::is_entered() ? &Interception::end_elsewhere : &Interception::end;
  is_failure(*reply) ? (interception.*end)(decode_failure(*reply), nullptr) : (interception.*end)(std::nullopt, reply);
}

void IncomingCall::fail(const RpcError& error) { answer(encode_failure(error)); }

bool IncomingCall::answer_when_room(const std::shared_ptr<IncomingCall>& call, const BodyPtr& reply, CallId ticket) {
  if (const auto fault = call->link_->check_size("reply", reply->size()); fault && !call->answered_) {
    call->fail(*fault);
    throw RpcError(*fault);
  }
  Caller& caller = call->endpoint_->home();
  const auto send = [call, reply, ticket, &caller] {
    call->set_mode(ReplyMode::assured);
    call->answer(reply);
    caller.on_admitted(ticket);
  };
  if (call->stream_ || !call->link_->hold(call->endpoint_->name(), send)) return send(), true;
  call->cancellation()->add([ticket, &caller] {
    caller.on_undelivered(ticket, {ErrorCode::cancelled, "the asker no longer waits for it"});
  });
  return true;
}

bool IncomingCall::is_cancelled() const {
  const bool needs_asker = !stream_ || !stream_->writer.discards();
  return endpoint_->host().state.is_inherited() || (needs_asker && link_->is_cancelled(id_)) ||
         has_passed_on_cancel() || time_left() == Duration::zero();
}

bool IncomingCall::has_passed_on_cancel() const {
  return stream_ ? stream_->cancellation()->has_fired() : is_watched_ && cancellation_->has_fired();
}

std::shared_ptr<Cancellation> IncomingCall::cancellation() {
  endpoint_->host().state.check_not_inherited();
  if (stream_) return stream_->cancellation();
  std::call_once(watching_, [this] {
    cancellation_ = std::make_shared<Cancellation>();
    is_watched_ = true;
    if (answered_) return cancellation_->dismiss();
    link_->watch(id_, [cancellation = cancellation_](const RpcError& /*why*/) { cancellation->fire(); });
  });
  return cancellation_;
}

void IncomingCall::on_cancel(std::function<void()> function) {
  cancellation()->add(
      [endpoint = endpoint_, function = std::move(function)]() mutable { endpoint->post(std::move(function)); });
  watch_deadline();
}

// The asker cancels at its deadline too, unless it is frozen or cut off.
void IncomingCall::watch_deadline() {
  if (deadline_ == never || has_timer_.exchange(true)) return;
  timer_ = endpoint_->home().start_timer(time_left(), [cancellation = cancellation(), stream = stream_] {
    stream ? stream->abort({ErrorCode::timeout, "its deadline has passed", Ran::yes}) : cancellation->fire();
  });
  if (answered_) endpoint_->home().cancel(timer_);
}

const Headers& IncomingCall::headers() const { return reception_ ? reception_->headers : no_headers(); }

Duration IncomingCall::time_left() const {
  return deadline_ == never ? Duration::max()
                            : std::max<Duration>(deadline_ - endpoint_->home().now(), Duration::zero());
}

}  // namespace detail

void AnyCallContext::answer(const AnyMessage& reply) const { call_->answer(detail::reply_body(reply)); }

void AnyCallContext::start_answer(const AnyMessage& reply, detail::CompletionPtr completion) const {
  call_->endpoint().home().start(
      {detail::CallKind::reply, std::make_shared<detail::RouteToAsker>(call_, detail::reply_body(reply)), nullptr, 0,
       Duration::max()},
      std::move(completion));
}

void AnyCallContext::send_failure(std::string_view text, std::int64_t application_code) const {
  call_->fail({ErrorCode::handler_failed, std::string(text), Ran::yes, application_code});
}

void AnyCallContext::send_failure(const RpcError& error) const {
  call_->fail({ErrorCode::handler_failed, std::string(error.reason()), Ran::yes, error.application_code(),
               error.is_transient()});
}

void AnyCallContext::decline(std::string_view reason) const { call_->fail({ErrorCode::declined, std::string(reason)}); }

const Peer& AnyCallContext::sender() const { return call_->sender(); }

std::chrono::nanoseconds AnyCallContext::time_left() const { return call_->time_left(); }

bool AnyCallContext::is_cancelled() const { return call_->is_cancelled(); }

void AnyCallContext::on_cancel(std::function<void()> function) const { call_->on_cancel(std::move(function)); }

const Headers& AnyCallContext::headers() const noexcept { return call_->headers(); }

std::optional<std::string_view> AnyCallContext::header(std::string_view name) const {
  const auto found = headers().find(name);
  return found == headers().end() ? std::nullopt : std::optional<std::string_view>(found->second);
}

}  // namespace rpcenv
