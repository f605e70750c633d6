#include "rpcenv/sim/stall_watch.h"

#include <cstdio>
#include <cstdlib>

#include <rpcenv/sim.h>

#include "serialization/base/text.h"

namespace rpcenv::sim {
namespace {

using namespace std::chrono_literals;

// Looks are counted, and the clock is not read, so that a debugger's pause is no stall.
constexpr Duration between_looks = 20ms;
constexpr Duration time_to_unwind = 1s;

}  // namespace

StallWatch::~StallWatch() {
  {
    const std::lock_guard lock(mutex_);
    has_ended_ = true;
  }
  ended_.notify_all();
  thread_.join();
}

void StallWatch::watch() {
  for (std::unique_lock lock(mutex_); !has_ended_ && !scheduler_.is_abandoned(); lock.lock()) {
    lock.unlock();
    if (const std::uint64_t progress = scheduler_.progress(); stays_stalled(progress, patience_)) on_stall(progress);
  }
}

bool StallWatch::stays_stalled(std::uint64_t progress, Duration time) {
  std::unique_lock lock(mutex_);
  do {
    if (ended_.wait_for(lock, between_looks, [this] { return has_ended_; }) || scheduler_.progress() != progress)
      return false;
  } while ((time -= between_looks) > Duration::zero());
  return true;
}

void StallWatch::on_stall(std::uint64_t progress) {
  const std::optional<std::string> thread = scheduler_.holder();
  const std::string trouble = fmt::format(
      "{} has stayed outside the library for {} of real time (sim::Options::real_patience), and nothing else in the "
      "cluster can run meanwhile; it may wait for a future, a mutex or a real clock, in place of a blocking call, "
      "run_until or env.sleep",
      thread.value_or("the test"), describe(patience_));
  if (thread) scheduler_.fail(trouble);
  const bool had_futures = break_futures_(std::make_exception_ptr(Error(trouble))) > 0;
  if (thread) {
    if (!had_futures || stays_stalled(progress, time_to_unwind)) scheduler_.abandon(progress);
  } else if (!had_futures) {
    std::fprintf(stderr, "rpcenv::sim: %s\n", trouble.c_str());
    std::abort();
  }
}

}  // namespace rpcenv::sim
