#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <vector>

namespace program {

/// The processes in the session of a child that has just been started. They stay in it whatever process groups
/// `timeout` or a shell with job control puts them in. Use it only until that child is reaped, which frees the number.
class ProcessSession {
 public:
  /// From SIGTERM to SIGKILL.
  static constexpr std::chrono::seconds time_to_clean_up{2};

  explicit ProcessSession(pid_t leader) : leader_(leader) {}

  void signal(int number) const;
  /// Gives the processes `patience` to end or leave. Those that stay get SIGTERM, and then SIGKILL. True if any did.
  /// It calls `meanwhile` often while it waits.
  bool end(std::chrono::milliseconds patience, const std::function<void()>& meanwhile) const;

 private:
  std::vector<pid_t> others() const;

  const pid_t leader_;
  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
};

}  // namespace program
