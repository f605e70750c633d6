#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include "serialization/base/freed_memory.h"

namespace rpcenv::detail {

/// The thread for an env's slow chores: giving back a burst's memory, and shutting down. It starts with the env, so
/// that a shutdown needs nothing that the system could refuse. Any thread may call it.
class Housekeeper {
 public:
  struct Chores {
    /// Once much has been freed, and then little for half a second.
    std::function<void()> after_burst;
    /// The last.
    std::function<void()> shut_down;
  };

  Housekeeper() = default;
  Housekeeper(const Housekeeper&) = delete;
  Housekeeper& operator=(const Housekeeper&) = delete;
  /// It may be destroyed by the end of `chores`, on its own thread.
  ~Housekeeper();

  /// Throws if the system refuses the thread.
  void start(Chores chores);
  void begin_shutdown();
  /// Until `shut_down` has returned.
  void await_end();

 private:
  void run(const Chores& chores);
  bool await_quiet(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable changed_;
  bool has_burst_ = false;
  bool must_shut_down_ = false;
  bool has_ended_ = false;
  std::thread thread_;
  FreedMemoryWatch watch_{[this] {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(has_burst_, true)) changed_.notify_all();
  }};
};

}  // namespace rpcenv::detail
