// Counters that each worker keeps for itself, so that counting takes no lock and shares no cache line.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "dispatcher/message_loop.h"

namespace rpcenv::detail {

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
