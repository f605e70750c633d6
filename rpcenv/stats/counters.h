// What statistics are counted with.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include <rpcenv/stats.h>

#include "dispatcher/message_loop.h"
#include "serialization/frames/failure.h"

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

/// Chooses which events to time, since the exact clock costs too much to read for all. It picks the first few in each
/// tick of the coarse clock, and then one in `then_one_in`. One thread at a time may call it.
class Sampler {
 public:
  /// The weight of this event's sample. Usually 0, which means that it is not timed.
  std::uint32_t weigh(TimePoint tick) {
    if (std::exchange(tick_, tick) != tick) events_in_tick_ = 0;
    const std::uint32_t number = ++events_in_tick_;
    if (number <= timed_first) return 1;
    return (number - timed_first) % then_one_in == then_one_in / 2 ? then_one_in : 0;
  }

 private:
  static constexpr std::uint32_t timed_first = 16;
  static constexpr std::uint32_t then_one_in = 61;  // A prime, so that it falls on every place in a batch.

  TimePoint tick_;
  std::uint32_t events_in_tick_ = 0;
};

// Each worker counts in a slot of its own, so that counting takes no lock and shares no cache line.

/// That of the calling worker. A serial endpoint has one for all.
template <typename Slot>
Slot& own_slot(std::vector<Slot>& slots) {
  return slots[slots.size() == 1 ? 0 : MessageLoop::worker_index()];
}

inline void add_as_sole_writer(std::atomic<std::uint64_t>& counter, std::uint64_t amount) {
  counter.store(counter.load(std::memory_order_relaxed) + amount, std::memory_order_release);
}

template <typename Slot>
std::uint64_t sum_of(const std::vector<Slot>& slots, std::atomic<std::uint64_t> Slot::*counter) {
  std::uint64_t total = 0;
  for (const Slot& slot : slots) total += slot.*counter;
  return total;
}

}  // namespace rpcenv::detail
