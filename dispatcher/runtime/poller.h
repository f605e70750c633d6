#pragma once

#include "dispatcher/runtime/clock.h"

namespace rpcenv {

/// Lets one thread look for work for a moment before it sleeps, because a wake-up costs more than a small message.
/// It does so only while the thread's waits come thick and fast, and while the cores have time to spare.
///
/// It lies in the lowest layer because the transport and the dispatcher both wait through it.
class Poller {
 public:
  /// A `limit` of zero switches polling off.
  explicit Poller(Duration limit) : limit_(limit) {}
  void set_limit(Duration limit) { limit_ = limit; }

  /// The calling thread is in the middle of a large transfer, whose waits are far apart and yet short. Its next wait
  /// counts as dense traffic.
  static void expect_more();

  /// Call it once before each sleep. Returns whether `ready` became true, so that the sleep is not needed.
  template <typename Ready>
  bool poll(Ready ready) {
    if (limit_ == Duration::zero() || !begin(real_now())) return false;
    while (!ready()) {
      if (!yield()) return false;
    }
    succeed();
    return true;
  }

  /// The decisions, apart from the clock: whether to poll in a wait that begins at `time`, whether to go on after
  /// a yield that returned at `time`, and that the poll has spared a sleep.
  bool begin(TimePoint time);
  bool resume(TimePoint time);
  void succeed();

 private:
  bool yield();

  Duration limit_;
  TimePoint began_;
  TimePoint last_look_;
  TimePoint barred_until_;
  int quick_waits_ = 0;
};

}  // namespace rpcenv
