#pragma once

#include <utility>

#include "transport/link.h"

namespace rpcenv::detail {

class CallOwner;

/// Says, while a worker runs one message, whose it is and whether the worker has more in sight.
class HandlerScope {
 public:
  /// `endpoint` is null for a callback that belongs to none.
  HandlerScope(CallOwner* endpoint, bool more_waiting) {
    endpoint_ = endpoint;
    may_write_ = !more_waiting;
  }
  HandlerScope(const HandlerScope&) = delete;
  HandlerScope& operator=(const HandlerScope&) = delete;
  ~HandlerScope() {
    endpoint_ = nullptr;
    may_write_ = false;
  }

  static CallOwner* endpoint() { return endpoint_; }

  /// A worker with nothing else to do writes its first message itself. Any more are likely to be many.
  static Flush take_flush() { return std::exchange(may_write_, false) ? Flush::now : Flush::posted; }

 private:
  static inline thread_local CallOwner* endpoint_ = nullptr;
  static inline thread_local bool may_write_ = false;
};

}  // namespace rpcenv::detail
