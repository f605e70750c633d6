#include "rpcenv/calls/envelope.h"

#include <algorithm>

#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/forwarded_headers.h"
#include "serialization/frames/header_codec.h"

namespace rpcenv::detail {
namespace {

InterceptedCall::Kind public_kind(CallKind kind) {
  if (kind == CallKind::send) return InterceptedCall::Kind::send;
  return kind == CallKind::stream ? InterceptedCall::Kind::stream : InterceptedCall::Kind::ask;
}

class CompletionInContext final : public Completion {
 public:
  CompletionInContext(CompletionPtr inner, std::shared_ptr<Envelope> envelope)
      : Completion(inner->place), inner_(std::move(inner)), envelope_(std::move(envelope)) {
    canceller = inner_->canceller;
    if (place != Place::at_once) trace_ = RequestContext::current().trace;
  }

  void invoke(std::exception_ptr error, BodyPtr reply) override {
    if (envelope_ && envelope_->interception().awaits_outcome()) {
      Interception& interception = envelope_->interception();
      place == Place::at_once ? interception.end_elsewhere(error_in(error), reply)
                              : interception.end(error_in(error), reply);
    }
    const ContextScope scope({std::move(trace_), RequestContext::is_in_accepted_work()});
    inner_->invoke(std::move(error), std::move(reply));
  }
  void post(Task work) override { inner_->post(std::move(work)); }
  bool posts_to_endpoint() const override { return inner_->posts_to_endpoint(); }

 private:
  const CompletionPtr inner_;
  const std::shared_ptr<Envelope> envelope_;
  Trace trace_;
};

}  // namespace

Envelope::Envelope(Caller& caller, const CallRequest& request) : caller_(caller), interception_(caller) {
  InterceptedCall call;
  const Headers* trace = RequestContext::current_trace();
  if (const CallExtras* extras = CallExtras::of(request.options)) {
    call.headers = extras->headers;
    deadline_ = extras->deadline;
    if (extras->trace) trace = extras->trace.get();
    for (const auto& cancellation : extras->cancellations) cancellations_.emplace_back(cancellation, 0);
  }
  if (trace != nullptr) add_trace(*trace, call.headers);
  if (!caller.conf().interceptors.empty()) {
    call.kind = public_kind(request.kind);
    call.endpoint = request.route->lane;
    call.message = AnyMessage(request.body);
    call.sender = caller.peers().self();
    call.address = request.route->address;
    refusal_ = interception_.begin(call);
  }
  try {
    // An interceptor may have added to them.
    if (trace != nullptr) cut_trace_state(call.headers);
    if (!refusal_) headers_ = encode_headers(call.headers);
  } catch (const RpcError& error) {
    refusal_ = error;
  }
}

Envelope::~Envelope() {
  for (const auto& [cancellation, number] : cancellations_) cancellation->remove(number);
}

void Envelope::pass_cancellation_to(CallId call) {
  for (auto& [cancellation, number] : cancellations_) {
    number = cancellation->add([weak = std::weak_ptr(caller_.share()), call] {
      if (const auto caller = weak.lock()) caller->give_up(call, GiveUp::outer_cancelled);
    });
  }
}

bool Envelope::is_cancelled() const {
  return std::ranges::any_of(cancellations_, [](const auto& entry) { return entry.first->has_fired(); });
}

CompletionPtr with_context(CompletionPtr completion, std::shared_ptr<Envelope> envelope) {
  return std::make_unique<CompletionInContext>(std::move(completion), std::move(envelope));
}

std::optional<RpcError> error_in(const std::exception_ptr& error) {
  return error ? std::optional(RpcError::from(error)) : std::nullopt;
}

}  // namespace rpcenv::detail
