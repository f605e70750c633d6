#pragma once

#include <algorithm>
#include <deque>
#include <mutex>
#include <vector>

#include "rpcenv/stats/counters.h"

namespace rpcenv::detail {

/// Counts an env's disconnects, and keeps the latest. Any thread may call it.
class DisconnectLog {
 public:
  void add(const Peer& peer, const RpcError& why, TimePoint time) {
    const std::lock_guard lock(mutex_);
    counts.add(why.code());
    if (entries_.size() == most_kept) entries_.pop_back();
    entries_.push_front({peer, time.time_since_epoch(), why.code(), why.what()});
  }

  /// Newest first, with their ages at `time`.
  std::vector<Disconnect> latest(TimePoint time) const {
    const std::lock_guard lock(mutex_);
    std::vector<Disconnect> all(entries_.begin(), entries_.end());
    for (Disconnect& one : all) one.age = std::max(time.time_since_epoch() - one.age, Duration::zero());
    return all;
  }

  ErrorCounts counts;

 private:
  static constexpr std::size_t most_kept = 100;

  mutable std::mutex mutex_;
  std::deque<Disconnect> entries_;  // Here `age` is the time on the clock.
};

}  // namespace rpcenv::detail
