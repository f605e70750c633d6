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
  /// Sends the processes SIGTERM, and SIGKILL to those that stay. If the leader has ended, the others first get a
  /// moment to end or leave. False if that was enough. It calls `meanwhile` often while it waits.
  bool end(bool has_leader_ended, const std::function<void()>& meanwhile) const;

 private:
  std::vector<pid_t> others() const;

  const pid_t leader_;
  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
};

}  // namespace program
