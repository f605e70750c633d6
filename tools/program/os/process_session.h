#pragma once

#include <sys/types.h>

#include <chrono>
#include <vector>

namespace program {

/// The processes in the session of a child that has just been started. They stay in it whatever process groups
/// `timeout` or a shell with job control puts them in. Use it only until that child is reaped, which frees the number.
class ProcessSession {
 public:
  explicit ProcessSession(pid_t leader) : leader_(leader) {}

  void signal(int number) const;
  /// Once the leader has ended: gives the others `grace` to end or leave, and kills those that stay. True if any did.
  bool kill_leftovers(std::chrono::milliseconds grace) const;

 private:
  std::vector<pid_t> others() const;

  const pid_t leader_;
  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
};

}  // namespace program
