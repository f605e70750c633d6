#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "rpcenv/platform/platform.h"
#include "serialization/base/freed_memory.h"

namespace rpcenv::detail {

/// The thread for an env's slow tasks: freeing memory after a burst, and shutting down. It starts with the env, so that
/// a shutdown needs no new thread. Any thread may call it.
class Housekeeper {
 public:
  struct Chores {
    /// Runs when much memory has been freed, followed by half a second of quiet.
    std::function<void()> after_burst;
    /// Runs last.
    std::function<void()> shut_down;
  };

  explicit Housekeeper(Platform& platform);
  Housekeeper(const Housekeeper&) = delete;
  Housekeeper& operator=(const Housekeeper&) = delete;
  /// It may be destroyed by the end of `chores`, on its own thread.
  ~Housekeeper() = default;

  /// Throws if the system refuses the thread.
  void start(Chores chores);
  void begin_shutdown();
  /// False if `shut_down` has not returned by `limit`.
  bool await_end(TimePoint limit);

 private:
  void run(const Chores& chores);
  bool await_quiet(std::unique_lock<std::mutex>& lock);

  Runtime& runtime_;
  std::mutex mutex_;
  Condition changed_{runtime_};
  bool has_burst_ = false;
  bool must_shut_down_ = false;
  bool has_ended_ = false;
  std::unique_ptr<Thread> thread_;
  std::optional<FreedMemoryWatch> watch_;
};

}  // namespace rpcenv::detail
