#pragma once

#include <memory>
#include <utility>

#include <rpcenv/headers.h>

namespace rpcenv::detail {

/// The W3C headers `traceparent` and `tracestate` of a request. Null if it has none.
using Trace = std::shared_ptr<const Headers>;

/// What passes from a request to the calls that its handler makes, and on to their callbacks and across `co_await`.
struct RequestContext {
  /// That of the code that this thread is running.
  static RequestContext current() { return current_ == nullptr ? RequestContext() : *current_; }
  static bool is_in_accepted_work() { return current_ != nullptr && current_->is_accepted_work; }
  static const Headers* current_trace() { return current_ == nullptr ? nullptr : current_->trace.get(); }

  Trace trace = {};
  /// Whether it is work for a request, which a stop or a shutdown lets finish.
  bool is_accepted_work = false;

 private:
  friend class ContextScope;

  static inline constinit thread_local const RequestContext* current_ = nullptr;
};

/// Makes a context the current one of this thread.
class ContextScope {
 public:
  explicit ContextScope(RequestContext context)
      : context_(std::move(context)), outer_(std::exchange(RequestContext::current_, &context_)) {}
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() { RequestContext::current_ = outer_; }

 private:
  const RequestContext context_;
  const RequestContext* const outer_;
};

}  // namespace rpcenv::detail
