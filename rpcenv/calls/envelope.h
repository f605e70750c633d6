#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "rpcenv/calls/call_extras.h"
#include "rpcenv/calls/call_request.h"
#include "rpcenv/calls/interception.h"
#include "rpcenv/calls/request_context.h"

namespace rpcenv::detail {

/// What surrounds the message of one outgoing call: its headers, what it inherits from the call that it is made within,
/// and its interception. Most calls have none of that, and no envelope.
class Envelope {
 public:
  static bool is_needed(const AskOptions& options, bool has_interceptors) {
    return has_interceptors || CallExtras::of(options) != nullptr || RequestContext::current_trace() != nullptr;
  }

  /// Runs the interceptors, so on the thread that makes the call.
  Envelope(Caller& caller, const CallRequest& request);
  Envelope(const Envelope&) = delete;
  Envelope& operator=(const Envelope&) = delete;
  ~Envelope();

  const BodyPtr& headers() const { return headers_; }
  TimePoint deadline() const { return deadline_; }
  /// Why the call must not start.
  const std::optional<RpcError>& refusal() const { return refusal_; }
  Interception& interception() { return interception_; }

  /// Cancels `call` when one that it is made within is cancelled.
  void pass_cancellation_to(CallId call);
  bool is_cancelled() const;

 private:
  Caller& caller_;
  BodyPtr headers_;
  TimePoint deadline_ = never;
  std::optional<RpcError> refusal_;
  Interception interception_;
  std::vector<std::pair<std::shared_ptr<Cancellation>, std::uint64_t>> cancellations_;  // With our listener's number.
};

/// `completion`, but it first tells the interceptors of `envelope`, which may be null, and runs in the present trace.
CompletionPtr with_context(CompletionPtr completion, std::shared_ptr<Envelope> envelope);

/// Absent if `error` is null.
std::optional<RpcError> error_in(const std::exception_ptr& error);

}  // namespace rpcenv::detail
