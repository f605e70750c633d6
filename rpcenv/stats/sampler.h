#pragma once

#include <cstdint>
#include <utility>

#include "dispatcher/runtime/clock.h"

namespace rpcenv::detail {

/// Chooses which of a series of events to time, since the exact clock costs too much to read for all: the first ones in
/// each tick of the coarse clock, and then one in so many. One thread at a time may call it.
class Sampler {
 public:
  /// How many events this one is to be timed for, which is mostly 0.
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

}  // namespace rpcenv::detail
