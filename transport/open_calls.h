#pragma once

#include <atomic>
#include <cstddef>

#include <boost/unordered/unordered_flat_map.hpp>

#include "serialization/frames.h"

namespace rpcenv {

/// The asks that came over one link and are not yet answered, and which of them their asker has withdrawn.
/// For one thread at a time, except `any_cancelled`.
class OpenCalls {
 public:
  void open(CallId call) { calls_.emplace(call, false); }

  void cancel(CallId call) {
    const auto found = calls_.find(call);
    if (found != calls_.end() && !std::exchange(found->second, true)) ++cancelled_;
  }

  void close(CallId call) {
    const auto found = calls_.find(call);
    if (found == calls_.end()) return;
    if (found->second) --cancelled_;
    calls_.erase(found);
  }

  bool is_cancelled(CallId call) const {
    const auto found = calls_.find(call);
    return found != calls_.end() && found->second;
  }

  /// Spares the usual caller a lock.
  bool any_cancelled() const { return cancelled_.load() > 0; }

  void shrink() {
    if (calls_.empty()) calls_.rehash(0);
  }

 private:
  boost::unordered_flat_map<CallId, bool> calls_;
  std::atomic<std::size_t> cancelled_ = 0;
};

}  // namespace rpcenv
