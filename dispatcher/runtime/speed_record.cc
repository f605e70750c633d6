#include "dispatcher/runtime/speed_record.h"

#include <sys/resource.h>

#include <utility>

#include "dispatcher/runtime/io_loop_state.h"

namespace rpcenv {
namespace {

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

bool SpeedRecord::begin_run(TimePoint time) const {
  if (has_streak() && time - counted_at >= recount_after) {
    counted_at = time;
    count_preemptions();
  }
  return is_fast(time);
}

// A run in which the thread was preempted says little about its code. Judged by the clock alone, no code
// would be fast on a busy core.
void SpeedRecord::note_long_run(TimePoint began, TimePoint ended) {
  if (has_streak() && !count_preemptions()) charge(ended, std::min(ended - began, IoLoopState::max_unwatched));
  note(false);
}

}  // namespace rpcenv
