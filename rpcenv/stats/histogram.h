#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include <rpcenv/stats.h>

#include "dispatcher/runtime/clock.h"

namespace rpcenv::detail {

/// Gathers a `Histogram`. Any thread may call it.
class HistogramCounter {
 public:
  static constexpr std::size_t bucket_count = 26;

  void add(Duration duration, std::uint64_t weight);
  Histogram snapshot() const;

 private:
  std::array<std::atomic<std::uint64_t>, bucket_count> counts_{};
  std::atomic<std::uint64_t> sum_ = 0;
};

}  // namespace rpcenv::detail
