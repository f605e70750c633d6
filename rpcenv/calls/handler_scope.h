#pragma once

#include <utility>

#include "transport/link.h"

namespace rpcenv::detail {

class CallOwner;

/// Says, while a worker runs one message, whose it is and whether the worker has more in sight.
class HandlerScope {
 public:
  /// `endpoint` is null for a callback that belongs to none.
  HandlerScope(CallOwner* endpoint, bool more_waiting)
      : outer_endpoint_(std::exchange(endpoint_, endpoint)),
        outer_may_write_(std::exchange(may_write_, !more_waiting)) {}
  HandlerScope(const HandlerScope&) = delete;
  HandlerScope& operator=(const HandlerScope&) = delete;
  ~HandlerScope() {
    endpoint_ = outer_endpoint_;
    may_write_ = outer_may_write_;
  }

  /// For a forked child, whose thread runs nobody's handler any more.
  static void forget() { endpoint_ = nullptr; }

  static CallOwner* endpoint() { return endpoint_; }

  /// A worker with nothing else to do writes its first message itself. Any more are likely to be many.
  static Flush take_flush() { return std::exchange(may_write_, false) ? Flush::now : Flush::posted; }

 private:
  static inline thread_local CallOwner* endpoint_ = nullptr;
  static inline thread_local bool may_write_ = false;

  CallOwner* const outer_endpoint_;
  const bool outer_may_write_;
};

}  // namespace rpcenv::detail
