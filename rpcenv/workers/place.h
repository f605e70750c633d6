#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rpcenv/workers/worker_process.h"

namespace rpcenv::detail {

/// One index of a group: its member, the process that is to follow it, and those that are on their way out. It decides
/// when to launch, and when to give up. For the supervisor's thread.
class Place {
 public:
  using Process = std::shared_ptr<WorkerProcess>;
  /// What the places of one group share.
  struct Group {
    Caller& caller;
    const WorkerOptions& options;
    std::vector<std::function<void()>> new_callbacks = {};  ///< For the supervisor to post.
    std::uint64_t callbacks_made = 0;
  };

  Place(Group& group, std::size_t index, std::shared_ptr<Launcher> starter);

  /// Takes the steps that are due, apart from a launch, and returns when the next is.
  TimePoint advance(std::uint64_t callbacks_run);
  /// When it wants its next process, or `never`.
  TimePoint launch_time() const { return is_closed_ || next_ || (member_ && !is_replacing_) ? never : launch_at_; }
  const Process& add_process();
  /// Does nothing unless `worker` is the member.
  void replace(const Worker& worker);
  /// Retires its processes, and launches no more. `grace` is as for `WorkerProcess::retire`.
  void close(Duration grace);
  /// The member, its successor and the retired ones.
  std::vector<Process> processes() const;

  /// Null unless it has a member that is still connected.
  const Worker* member() const;
  bool is_launching() const { return next_ && next_->phase() == WorkerProcess::Phase::launched; }
  bool is_closed() const { return is_closed_; }
  bool is_given_up() const { return is_closed_ && failures_ >= group_.options.max_failures; }
  bool is_replacing() const { return is_replacing_; }
  /// Such as "joined" or "given up".
  const char* state() const;
  std::size_t restarts() const { return launches_ > 0 ? launches_ - 1 : 0; }
  const std::optional<WorkerFailure>& last_failure() const { return last_failure_; }

  const std::shared_ptr<Launcher> launcher;
  const std::string name;

 private:
  template <typename Callback, typename... Arguments>
  bool tell(const Callback& callback, const Arguments&... arguments);
  void retire_member(std::string_view what, Duration grace);
  void on_failure(const WorkerProcess& process);

  Group& group_;
  const std::size_t index_;
  Process member_;  // Between `on_joined` and `on_left`.
  Process next_;
  std::vector<Process> retired_;
  bool is_replacing_ = false;
  bool is_closed_ = false;
  TimePoint launch_at_;
  std::size_t launches_ = 0;
  std::size_t failures_ = 0;  // In a row.
  std::optional<WorkerFailure> last_failure_;
};

/// Between a worker's `on_left` and its stop, for the threads that have just found it among the members.
inline constexpr std::chrono::milliseconds retirement_grace(50);

}  // namespace rpcenv::detail
