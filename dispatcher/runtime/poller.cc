#include "dispatcher/runtime/poller.h"

#include <thread>
#include <utility>

namespace rpcenv {
namespace {

using namespace std::chrono_literals;

// A yield this long means that other work had the core for a time slice. A sleeping thread would have preempted it.
constexpr Duration long_yield = 1ms;
constexpr Duration saved_by_a_poll = 4us;

constinit thread_local bool expects_more = false;

}  // namespace

void Poller::expect_more() { expects_more = true; }

bool Poller::begin(TimePoint time) {
  waits_.note(time - began_ < limit_);
  if (std::exchange(expects_more, false)) waits_.assume_fast();
  began_ = last_look_ = time;
  return waits_.is_fast(time);
}

bool Poller::resume(TimePoint time) {
  const Duration away = time - std::exchange(last_look_, time);
  if (away > long_yield) waits_.charge(time, away);
  if (time - began_ < limit_) return true;
  waits_.note(false);
  return false;
}

void Poller::succeed() {
  waits_.charge(last_look_, -saved_by_a_poll);
  began_ = never;  // This wait was brief, however long the thread now works.
}

bool Poller::yield() {
  std::this_thread::yield();
  return resume(real_now());
}

}  // namespace rpcenv
