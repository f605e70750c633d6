#include "rpcenv/stats/handler_meter.h"

#include <algorithm>

namespace rpcenv::detail {
namespace {

constexpr std::size_t most_calls_listed = 10;

}  // namespace

void HandlerMeter::Call::open() {
  const std::lock_guard lock(meter_.mutex_);
  meter_.open_.push_back(*this);
  is_open_ = true;
}

// False if another thread has been quicker.
bool HandlerMeter::Call::unlist() {
  const std::lock_guard lock(meter_.mutex_);
  if (!is_open_.exchange(false)) return false;
  meter_.open_.erase(meter_.open_.iterator_to(*this));
  return true;
}

void HandlerMeter::Call::record(bool has_failed) {
  const std::uint32_t weight = is_open_ && unlist() ? 1 : weight_;
  if (weight > 0) meter_.answer_time_.add(meter_.runtime_.now() - arrived_, weight);
  if (has_failed) ++meter_.failures_;
}

HandlerStats HandlerMeter::stats() const {
  // Failures first, so that they never outnumber the calls.
  HandlerStats stats{.handler = info_, .failures = failures_, .answer_time = answer_time_.snapshot()};
  stats.calls = sum_of(slots_, &Slot::calls);
  const std::lock_guard lock(mutex_);
  const TimePoint time = runtime_.now();
  stats.open_calls = open_.size();
  for (const Call& call : open_) {
    if (stats.oldest_open.size() == most_calls_listed) break;
    stats.oldest_open.push_back({call.sender_, time - call.arrived_});
  }
  std::ranges::stable_sort(stats.oldest_open, std::greater(), &OpenCall::age);
  return stats;
}

}  // namespace rpcenv::detail
