#pragma once

#include <mutex>

#include <rpcenv/stats.h>

#include "dispatcher/runtime/clock.h"

namespace rpcenv::detail {

/// The status that one endpoint last published. Any thread may call it.
class StatusBoard {
 public:
  /// Throws `invalid_argument` if `status` breaks one of its rules, and then keeps the last.
  void publish(EndpointStatus status, TimePoint time);
  /// Sets `status` and `status_age`.
  void fill(EndpointStats& stats, TimePoint time) const;

 private:
  mutable std::mutex mutex_;
  EndpointStatus status_;
  TimePoint published_ = never;
};

}  // namespace rpcenv::detail
