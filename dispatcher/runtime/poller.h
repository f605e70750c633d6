#pragma once

#include "dispatcher/runtime/speed_record.h"

namespace rpcenv {

/// Lets one thread poll for work briefly before it sleeps, because a wake-up costs more than a small message. It polls
/// only while its waits are brief and the cores are not busy.
class Poller {
 public:
  /// A `limit` of zero switches polling off.
  explicit Poller(Duration limit) : limit_(limit) {}
  void set_limit(Duration limit) { limit_ = limit; }

  /// Makes the calling thread poll in its next wait. During a large transfer, waits are far apart but short.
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

  /// The logic, separate from the clock for tests: whether to poll in a wait that begins at `time`, whether to go on
  /// after a yield that returned at `time`, and that the poll has saved a sleep.
  bool begin(TimePoint time);
  bool resume(TimePoint time);
  void succeed();

 private:
  bool yield();

  Duration limit_;
  TimePoint began_;
  TimePoint last_look_;
  SpeedRecord waits_;
};

}  // namespace rpcenv
