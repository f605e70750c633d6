#include "dispatcher/runtime/speed_record.h"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "dispatcher/runtime/io_loop_state.h"

namespace rpcenv {
namespace {

// So one slow inbox or caller delays an I/O loop for at most 2% of the time.
constexpr int penalty_per_delay = 50;
// Counting is a system call, so a count is reused for this long.
constexpr std::chrono::microseconds recount_after(200);

constinit thread_local long preemptions = 0;
constinit thread_local TimePoint counted_at;

// Returns whether the count has risen.
bool count_preemptions() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return std::exchange(preemptions, usage.ru_nivcsw) != usage.ru_nivcsw;
}

}  // namespace

void SpeedRecord::begin(TimePoint time) {
  if (time - counted_at < recount_after) return;
  counted_at = time;
  count_preemptions();
}

bool SpeedRecord::has_lost_its_core() { return count_preemptions(); }

void SpeedRecord::note_long(Duration length, TimePoint ended, bool lost_its_core) {
  fast_runs_.store(std::max(fast_runs_.load(std::memory_order_relaxed) - fast_runs_needed, 0),
                   std::memory_order_relaxed);
  if (lost_its_core) return;
  const TimePoint until = ended + penalty_per_delay * std::min(length, IoLoopState::max_unowned);
  if (until > slow_until_.load(std::memory_order_relaxed)) slow_until_.store(until, std::memory_order_relaxed);
}

}  // namespace rpcenv
