#include "rpcenv/stats/counters.h"

#include <algorithm>
#include <numeric>

namespace rpcenv {
namespace detail {
namespace {

// 1, 2.5 and 5 in each decade, from a microsecond to 100 seconds.
constexpr auto bounds = [] {
  std::array<Duration, HistogramCounter::bucket_count - 1> all{Duration(1000), Duration(2500), Duration(5000)};
  for (std::size_t i = 3; i < all.size(); ++i) all[i] = 10 * all[i - 3];
  return all;
}();

}  // namespace

void HistogramCounter::add(Duration duration, std::uint64_t weight) {
  counts_[std::ranges::lower_bound(bounds, duration) - bounds.begin()] += weight;
  sum_ += weight * duration.count();
}

Histogram HistogramCounter::snapshot() const {
  return {{bounds.begin(), bounds.end()}, {counts_.begin(), counts_.end()}, Duration(sum_ % Duration::max().count())};
}

}  // namespace detail

std::uint64_t Histogram::count() const noexcept { return std::reduce(counts.begin(), counts.end()); }

Duration Histogram::quantile(double fraction) const noexcept {
  double rank = std::clamp(fraction, 0.0, 1.0) * static_cast<double>(count());
  Duration lower = {};
  for (std::size_t i = 0; rank > 0 && i < std::min(bounds.size(), counts.size()); lower = bounds[i++]) {
    const auto here = static_cast<double>(counts[i]);
    if (rank <= here) return lower + std::chrono::duration_cast<Duration>((bounds[i] - lower) * (rank / here));
    rank -= here;
  }
  return lower;
}

}  // namespace rpcenv
