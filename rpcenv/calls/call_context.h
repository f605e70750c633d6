#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <vector>

#include <rpcenv/ask_options.h>
#include <rpcenv/interceptor.h>

#include "rpcenv/calls/handler_scope.h"

namespace rpcenv::detail {

class Caller;

/// What goes with one call besides its message: headers, the deadline and cancellation of the calls that it is made
/// within, and its interceptors' callbacks. `AskOptions` holds one for its calls to copy. Most calls have none.
struct CallContext {
  /// Null if they have none.
  static const CallContext* of(const AskOptions& options) { return options.context_.get(); }
  /// `options`, with what `change` does to a copy of their context.
  static AskOptions changed(AskOptions options, const std::function<void(CallContext&)>& change);

  /// Takes on the trace of the outer call, and those of its headers that are not set here and are no credentials.
  void inherit(const Headers& outer);
  /// These set `headers`, run the interceptors on this thread, and throw `RpcError` if one refuses the call. `call`
  /// describes it, and `pin` is that of its ref.
  void begin_outgoing(Caller& caller, InterceptedCall call, std::uint64_t pin);
  void begin_incoming(Caller& caller, InterceptedCall call, Duration queue_time);
  /// Tells the interceptors the outcome, on the shared loop if this thread must not run user code. Only the first call
  /// counts.
  void end(std::optional<RpcError> error, BodyPtr reply = nullptr);
  /// The same for a reply that may be a failure.
  void end_with(const BodyPtr& reply);

  Headers headers;
  BodyPtr encoded_headers;  ///< Of an outgoing call.
  Trace trace;
  TimePoint deadline = never;
  std::vector<std::stop_token> outer_calls;

 private:
  void intercept(Caller& caller, InterceptedCall& call);

  Caller* caller_ = nullptr;
  std::vector<std::function<void(const CallOutcome&)>> after_;
  Duration queue_time_ = {};
  TimePoint began_;
};

using StopCallback = std::stop_callback<std::function<void()>>;

/// It is never destroyed, since an env may outlast `main`.
inline const Headers& no_headers() {
  static const Headers& none = *new Headers();
  return none;
}

}  // namespace rpcenv::detail
