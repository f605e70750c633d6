#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include "rpcenv/sim/scheduler.h"

namespace rpcenv::sim {

/// Watches, on the real clock, for a running thread that blocks outside the library.
///
/// It first fails the envs' futures, which is what such a thread most often waits for. If that does not free it, the
/// test gets an error or, if the thread is the test's own, the process ends with the same text.
class StallWatch {
 public:
  /// Gives the error to every future that waits, and returns how many there were.
  using BreakFutures = std::function<std::size_t(const std::exception_ptr&)>;

  StallWatch(Scheduler& scheduler, Duration patience, BreakFutures break_futures)
      : scheduler_(scheduler), patience_(patience), break_futures_(std::move(break_futures)) {}
  StallWatch(const StallWatch&) = delete;
  StallWatch& operator=(const StallWatch&) = delete;
  ~StallWatch();

 private:
  void watch();
  bool stays_stalled(std::uint64_t progress, Duration time);
  void on_stall(std::uint64_t progress);

  Scheduler& scheduler_;
  const Duration patience_;
  const BreakFutures break_futures_;
  std::mutex mutex_;
  std::condition_variable ended_;
  bool has_ended_ = false;
  std::thread thread_{[this] { watch(); }};
};

}  // namespace rpcenv::sim
