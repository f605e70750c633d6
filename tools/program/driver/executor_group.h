#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <rpcenv/workers.h>

#include "driver/driver.h"
#include "os/console.h"

namespace program {

/// One for each executor that `options` ask the driver to start, here or over ssh.
rpcenv::Launchers executor_launchers(const DriverOptions& options);

/// The executors that a driver starts. One that is killed or lost is replaced. One that cannot start or go on is named
/// once, and not tried again. Any thread may call it, but only one `start` and `stop`.
class ExecutorGroup {
 public:
  ExecutorGroup(rpcenv::Launchers launchers, Console& console)
      : launchers_(std::move(launchers)), console_(console), lives_(launchers_.size(), most_clean_exits) {}

  /// `on_fewer` is called when an executor will not be replaced.
  void start(rpcenv::RpcEnv& env, std::function<void()> on_fewer);
  bool has_started() const { return on_fewer_ != nullptr; }
  /// Ends them all, and waits for that.
  void stop() { group_.reset(); }
  bool any_left() const;
  /// On the thread that calls `stop`.
  void signal_local(int number) const;

 private:
  // A task that ends its executor with SIGTERM loses no attempt, and would run without end.
  static constexpr int most_clean_exits = 5;

  void on_exit(std::size_t index, const rpcenv::RpcError& why, int lives_lost);

  const rpcenv::Launchers launchers_;
  Console& console_;
  std::function<void()> on_fewer_;
  mutable std::mutex mutex_;
  std::vector<int> lives_;  // By index.
  std::optional<rpcenv::WorkerGroup> group_;
};

}  // namespace program
