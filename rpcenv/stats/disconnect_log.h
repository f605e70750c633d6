#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include <rpcenv/stats.h>

#include "dispatcher/runtime/clock.h"
#include "rpcenv/stats/counters.h"

namespace rpcenv::detail {

/// Counts an env's disconnects, and keeps the latest. Any thread may call it.
class DisconnectLog {
 public:
  void add(const Peer& peer, const RpcError& why, TimePoint time);

  const ErrorCounts& counts() const { return counts_; }
  /// Newest first, with their ages at `time`.
  std::vector<Disconnect> latest(TimePoint time) const;

 private:
  struct Entry {
    Peer peer;
    RpcError why;
    TimePoint time;
  };

  ErrorCounts counts_;
  mutable std::mutex mutex_;
  std::deque<Entry> entries_;  // Newest first.
};

}  // namespace rpcenv::detail
