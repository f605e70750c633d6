#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>

#include "serialization/frames/failure.h"

namespace rpcenv::detail {

/// A count for each error code. Any thread may call it.
class ErrorCounts {
 public:
  void add(ErrorCode code) { ++counts_.at(static_cast<std::size_t>(code)); }

  /// Those above 0.
  std::map<ErrorCode, std::uint64_t> snapshot() const {
    std::map<ErrorCode, std::uint64_t> counts;
    for (std::size_t code = 0; code < counts_.size(); ++code) {
      if (const std::uint64_t count = counts_[code].load()) counts.emplace(static_cast<ErrorCode>(code), count);
    }
    return counts;
  }

 private:
  std::array<std::atomic<std::uint64_t>, error_code_count> counts_{};
};

}  // namespace rpcenv::detail
