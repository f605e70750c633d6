#include "dispatcher/runtime/poller.h"

#include <algorithm>
#include <thread>
#include <utility>

namespace rpcenv {
namespace {

using namespace std::chrono_literals;

// Traffic is dense after this many waits in a row, each within a few poll limits of the previous one.
constexpr int dense_streak = 8;
constexpr int dense_gap_in_limits = 2;

// A yield this long means that other work had the core for a time slice. A sleeping thread would have preempted it.
constexpr Duration long_yield = 1ms;
// Long yields may take 1% of the time, averaged over about a second, plus the time that polling has saved. Without that
// allowance, a virtual machine's pauses would switch polling off.
constexpr int bar_per_long_yield = 100;
constexpr Duration forgiven = 1s;
constexpr Duration saved_by_a_poll = 4us;

constinit thread_local bool expects_more = false;

}  // namespace

void Poller::expect_more() { expects_more = true; }

bool Poller::begin(TimePoint time) {
  quick_waits_ = time - began_ < dense_gap_in_limits * limit_ ? std::min(quick_waits_ + 1, dense_streak) : 0;
  if (std::exchange(expects_more, false)) quick_waits_ = dense_streak;
  began_ = last_look_ = time;
  return quick_waits_ == dense_streak && time >= barred_until_;
}

bool Poller::resume(TimePoint time) {
  const Duration away = time - last_look_;
  last_look_ = time;
  // A pause of the whole process counts as no more than one bad time slice.
  if (away > long_yield)
    barred_until_ = std::max(barred_until_, time - forgiven) + bar_per_long_yield * std::min<Duration>(away, 20ms);
  // After a failed poll, the count of quick waits starts again.
  if (time - began_ >= limit_) quick_waits_ = 0;
  return quick_waits_ > 0;
}

void Poller::succeed() {
  barred_until_ = std::max(barred_until_, last_look_ - forgiven) - bar_per_long_yield * saved_by_a_poll;
}

bool Poller::yield() {
  std::this_thread::yield();
  return resume(real_now());
}

}  // namespace rpcenv
