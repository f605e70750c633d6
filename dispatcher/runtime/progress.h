#pragma once

#include <cstdint>

#include "dispatcher/runtime/clock.h"

namespace rpcenv {

/// A sample of work that a stop or a shutdown waits for.
struct Progress {
  Progress& operator+=(const Progress& other) {
    done += other.done;
    left += other.left;
    return *this;
  }

  std::uint64_t done = 0;  ///< Any change is progress, so it must count only finite work.
  std::uint64_t left = 0;  ///< Only a new minimum is progress, so endless new work is not.
};

/// Tells from samples when work has made no progress for a timeout. For one thread at a time.
class ProgressTimeout {
 public:
  explicit ProgressTimeout(Duration timeout) : timeout_(timeout) {}

  bool has_expired(TimePoint time, const Progress& sample) {
    if (sample.done != best_.done || sample.left < best_.left) {
      best_ = sample;
      deadline_ = after(time, timeout_);
    }
    return time >= deadline_;
  }

 private:
  const Duration timeout_;
  Progress best_{.left = UINT64_MAX};
  TimePoint deadline_;
};

}  // namespace rpcenv
