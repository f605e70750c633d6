#include "rpcenv/endpoints/incoming_call.h"

#include <algorithm>

#include "rpcenv/calls/call.h"
#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/handler_scope.h"
#include "rpcenv/endpoints/hosted_endpoint.h"
#include "rpcenv/streams/handler_end.h"
#include "serialization/frames/failure.h"

namespace rpcenv {
namespace detail {

class IncomingCall::ReplyWait final : public Operation {
 public:
  ReplyWait(std::shared_ptr<IncomingCall> call, BodyPtr answer)
      : Operation(call->endpoint_->home()), call_(std::move(call)), answer_(std::move(answer)) {
    stopped_by_ = call_->endpoint_.get();
  }

  std::string describe() const override { return "reply to " + to_string(call_->sender()); }

 private:
  void begin(Flush /*flush*/) override {
    if (!call_->begin_answer(Answer::answering)) return void(complete());  // As with any later answer, nothing happens.
    if (const auto fault = call_->link_->check_size("reply", answer_->size())) return end(*fault, *fault);
    const std::weak_ptr<ReplyWait> weak = std::static_pointer_cast<ReplyWait>(shared_from_this());
    const auto on_room = [weak] {
      if (const auto wait = weak.lock()) wait->send();
    };
    // A stream's reply follows its items, which have waited for room.
    if (call_->stream_ || !call_->link_->must_pause(call_->endpoint_->name(), on_room)) return send();
    on_cancel_.emplace(call_->cancellation(), [weak] {
      const RpcError why(ErrorCode::cancelled, "the asker no longer waits for it");
      if (const auto wait = weak.lock()) wait->end(why, why);
    });
  }

  // A stop has no time to wait for room, but the reply is in memory already and need not be lost.
  void on_abort(Abort cause) override {
    if (cause != Abort::cancelled) return send();
    end(error_for(cause, Ran::no),
        {ErrorCode::no_reply, "its handler gave up waiting for room for the reply", Ran::yes});
  }

  void send() {
    if (!claim()) return;
    call_->send_answer(std::move(answer_), ReplyMode::assured);
    deliver(nullptr);
  }

  void end(const RpcError& for_handler, const RpcError& for_asker) {
    if (!claim()) return;
    call_->send_answer(encode_failure(for_asker), ReplyMode::assured);
    deliver(explain(for_handler));
  }

  const std::shared_ptr<IncomingCall> call_;
  BodyPtr answer_;
  std::optional<StopCallback> on_cancel_;
};

// NOLINTNEXTLINE(bugprone-exception-escape): `fail` throws only in a forked child, or if an allocation fails
IncomingCall::~IncomingCall() {
  if (state_ == Answer::answered) return;
  if (endpoint_->host().state.is_inherited()) {
    metered_.abandon();
    return;
  }
  fail({ErrorCode::no_reply, "its handler dropped the call context without an answer", Ran::yes});
}

bool IncomingCall::accept_stream(std::uint64_t input_type, bool is_progress) try {
  auto stream = std::make_shared<HandlerEnd>(endpoint_->home(), *link_, endpoint_->name(), id_, input_type, context_);
  stream->accept(*endpoint_, is_progress);
  stream_ = std::move(stream);
  watch_deadline();
  return true;
} catch (const RpcError& error) {
  fail(error);
  return false;
}

void IncomingCall::outlive_handler() {
  if (state_ == Answer::answered) return;
  metered_.open();
  if (state_ == Answer::answered) metered_.close();  // The thread that answered may have missed the opening.
}

void IncomingCall::await_answer(bool is_progress) {
  if (has_left() || stream_) return;
  join(*endpoint_, weak_from_this(), endpoint_->delay_stop(is_progress));
  if (endpoint_->is_stopping()) on_stop_step(endpoint_->has_given_up() ? StopStep::all_calls : StopStep::begun);
}

void IncomingCall::on_stop_step(StopStep step) {
  if (step == StopStep::begun) watch_deadline();
  if (step == StopStep::all_calls) leave();
}

bool IncomingCall::begin_answer(Answer next) {
  Answer open = Answer::open;
  return state_.compare_exchange_strong(open, next);
}

void IncomingCall::answer(BodyPtr reply) {
  endpoint_->host().state.check_not_inherited();
  if (!begin_answer(Answer::answered)) return;
  if (const auto fault = link_->check_size("reply", reply->size())) reply = encode_failure(*fault);
  send_answer(std::move(reply), mode_.load(std::memory_order_relaxed));
}

void IncomingCall::fail(const RpcError& error) { answer(encode_failure(error)); }

OperationPtr IncomingCall::answer_when_room(BodyPtr reply) {
  return std::make_shared<ReplyWait>(shared_from_this(), std::move(reply));
}

void IncomingCall::send_answer(BodyPtr reply, ReplyMode mode) {
  if (state_ != Answer::answered) state_ = Answer::answered;
  metered_.end(is_failure(*reply));
  if (is_watched_) {
    watch_->timer.abort(Abort::cancelled);
    std::unique_lock lock(watch_->mutex);
    auto callbacks = std::exchange(watch_->callbacks, {});
    lock.unlock();
    when_unlocked([own_user_code = std::move(callbacks)] {});
  }
  if (stream_) return stream_->answer(std::move(reply), mode);
  const BodyPtr shown = context_ ? reply : nullptr;
  const BodyPtr failure = link_->reply(endpoint_->name(), id_, std::move(reply), HandlerScope::take_flush(), mode);
  if (failure) metered_.fail_after_all();
  if (shown) context_->end_with(failure ? failure : shown);
  leave();  // Only now, or a shutdown could close the connection before the answer is queued.
}

bool IncomingCall::is_cancelled() const {
  if (endpoint_->host().state.is_inherited() || has_passed_on_cancel() || time_left() == Duration::zero()) return true;
  return (!stream_ || !stream_->writer.discards()) && link_->is_cancelled(id_);
}

std::stop_token IncomingCall::cancellation() {
  endpoint_->host().state.check_not_inherited();
  bool is_first = false;
  std::call_once(watching_, [&] {
    watch_ = std::make_unique<Watch>();
    if (stream_) watch_->source = stream_->cancellation;
    is_watched_ = is_first = true;
  });
  if (is_first && !stream_) {
    link_->watch(id_, [weak = weak_from_this()](const RpcError& /*why*/) {
      if (const auto call = weak.lock()) call->cancel();
    });
  }
  return watch_->source.get_token();
}

void IncomingCall::cancel() {
  if (stream_) return stream_->abort({ErrorCode::timeout, "its deadline has passed", Ran::yes});
  if (state_ == Answer::answered) return;
  watch_->source.request_stop();
  leave();
}

void IncomingCall::on_cancel(std::function<void()> function) {
  if (state_ == Answer::answered) return;
  std::list<StopCallback> added;
  added.emplace_back(cancellation(), [endpoint = endpoint_, function = std::move(function)]() mutable {
    endpoint->post(std::exchange(function, nullptr));
  });
  watch_deadline();
  const std::lock_guard lock(watch_->mutex);
  if (state_ != Answer::answered) watch_->callbacks.splice(watch_->callbacks.end(), added);
}

// The asker cancels at its deadline too, unless it is frozen or cut off.
void IncomingCall::watch_deadline() {
  cancellation();
  if (deadline_ == never || state_ == Answer::answered || watch_->has_timer.exchange(true)) return;
  watch_->timer.start_timer(endpoint_->home(), time_left(), [weak = weak_from_this()] {
    if (const auto call = weak.lock()) call->cancel();
  });
}

Duration IncomingCall::time_left() const {
  return deadline_ == never ? Duration::max()
                            : std::max<Duration>(deadline_ - endpoint_->home().now(), Duration::zero());
}

}  // namespace detail

void AnyCallContext::answer(AnyMessage reply) const { call_->answer(detail::body_to_send(std::move(reply))); }

detail::Async<void> AnyCallContext::make_answer(const AnyMessage& reply) const {
  return {call_->answer_when_room(detail::body_to_send(reply))};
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
