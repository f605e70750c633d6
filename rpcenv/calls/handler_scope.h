#pragma once

#include <memory>
#include <utility>

#include <rpcenv/headers.h>

#include "transport/link.h"

namespace rpcenv::detail {

class EndpointState;

/// Records, while a worker runs one message, whose it is and whether more messages wait.
class HandlerScope {
 public:
  /// `endpoint` is null for a callback that belongs to no endpoint.
  HandlerScope(EndpointState* endpoint, bool more_waiting)
      : outer_endpoint_(std::exchange(endpoint_, endpoint)),
        outer_may_write_(std::exchange(may_write_, !more_waiting)) {}
  HandlerScope(const HandlerScope&) = delete;
  HandlerScope& operator=(const HandlerScope&) = delete;
  ~HandlerScope() {
    endpoint_ = outer_endpoint_;
    may_write_ = outer_may_write_;
  }

  /// For a forked child, whose thread no longer runs a handler.
  static void forget() { endpoint_ = nullptr; }
  static EndpointState* endpoint() { return endpoint_; }
  /// A worker with nothing else to do writes its first message to the socket itself. Later ones are batched.
  static Flush take_flush() { return std::exchange(may_write_, false) ? Flush::now : Flush::posted; }

 private:
  static inline constinit thread_local EndpointState* endpoint_ = nullptr;
  static inline constinit thread_local bool may_write_ = false;

  EndpointState* const outer_endpoint_;
  const bool outer_may_write_;
};

/// The W3C headers `traceparent` and `tracestate` of a request. Null if it has none.
using Trace = std::shared_ptr<const Headers>;

/// What passes from a request to the operations that its handler starts, and on to their callbacks and across
/// `co_await`.
struct RequestContext {
  Trace trace = {};
  bool is_accepted_work = false;  ///< It is work for a request, which a stop or a shutdown lets finish.
};

/// Makes a context the current one of this thread.
class ContextScope {
 public:
  explicit ContextScope(RequestContext context)
      : context_(std::move(context)), outer_(std::exchange(current_, &context_)) {}
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() { current_ = outer_; }

  static RequestContext current() { return current_ == nullptr ? RequestContext() : *current_; }
  static bool has_trace() { return current_ != nullptr && current_->trace; }

 private:
  static inline constinit thread_local const RequestContext* current_ = nullptr;

  const RequestContext context_;
  const RequestContext* const outer_;
};

}  // namespace rpcenv::detail
