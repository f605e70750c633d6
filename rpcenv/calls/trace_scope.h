#pragma once

#include <memory>
#include <utility>

#include <rpcenv/headers.h>

namespace rpcenv::detail {

/// The W3C headers `traceparent` and `tracestate` of a request. Null if it has none.
using Trace = std::shared_ptr<const Headers>;

/// Gives a trace to the calls that this thread makes, while it works for the request that brought it.
class TraceScope {
 public:
  /// `trace` outlives it.
  explicit TraceScope(const Trace& trace) : outer_(std::exchange(current_, trace ? &trace : nullptr)) {}
  TraceScope(const TraceScope&) = delete;
  TraceScope& operator=(const TraceScope&) = delete;
  ~TraceScope() { current_ = outer_; }

  /// Null if there is none.
  static const Trace* current() { return current_; }

 private:
  static inline constinit thread_local const Trace* current_ = nullptr;

  const Trace* const outer_;
};

}  // namespace rpcenv::detail
