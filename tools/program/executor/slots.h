#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <vector>

#include "executor/guardian.h"
#include "os/child.h"
#include "os/process_session.h"

namespace program {

/// The places in which an executor's tasks run. Any thread may call it.
class Slots {
 public:
  /// What a taken slot holds: the ends of two pipes, and the shell's pidfd.
  static constexpr std::size_t descriptors_each = 5;

  /// One task's shell, known to the guardian and to `suspend` for as long as its session's number is its own.
  /// Destroying it ends the session.
  class Taken {
   public:
    /// A slot must be free. It sets the streams and the session of `command`. Throws `std::system_error`.
    Taken(Slots& slots, Child::Command command);
    Taken(const Taken&) = delete;
    Taken& operator=(const Taken&) = delete;
    ~Taken();

    /// Stream 0 is the task's standard output, and 1 its standard error.
    int pipe(std::size_t stream) const { return pipes_.at(stream).read_end; }
    int ended_descriptor() const { return shell_->ended_descriptor(); }

    struct End {
      std::optional<std::string> failure;  ///< What went wrong with the shell.
      bool left_processes;                 ///< The shell exited, and others had to be ended.
    };
    /// Ends what still runs, as `ProcessSession::end` does.
    End end(bool has_shell_ended, const std::function<void()>& meanwhile);

   private:
    friend class Slots;

    void release();

    Slots& slots_;
    // Our own write ends stay open, so that the end of the shell is the only end that wakes the task's thread.
    std::array<Pipe, 2> pipes_;
    std::size_t index_ = 0;
    std::optional<Child> shell_;
    std::optional<ProcessSession> session_;
  };

  Slots(std::size_t count, const Guardian& guardian);

  /// Tells each task's thread to end its task, and waits for as long as that should take.
  void abandon();
  bool are_abandoned() const { return are_abandoned_; }
  /// Readable once they are.
  int abandoned_descriptor() const { return abandoned_; }
  /// Stops every task's processes for as long as `pause` takes.
  void suspend(const std::function<void()>& pause);
  /// The steady clock, less the time for which the tasks were suspended.
  std::chrono::steady_clock::time_point task_time() const;
  /// Whether a task runs, or has ended since `time`.
  bool were_in_use_after(std::chrono::steady_clock::time_point time) const;

 private:
  const Guardian& guardian_;
  std::atomic<bool> are_abandoned_ = false;
  const Descriptor abandoned_;
  std::shared_mutex starting_;  // Shared while a shell starts, so that `suspend` misses none.
  mutable std::mutex mutex_;
  std::condition_variable freed_;
  std::vector<std::size_t> free_;
  std::vector<const Taken*> taken_;  // By slot, once its shell has started.
  std::chrono::steady_clock::duration time_suspended_ = {};
  std::chrono::steady_clock::time_point last_end_;
};

}  // namespace program
