#pragma once

#include <filesystem>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include <rpcenv/rpcenv.h>

#include "common/job.capnp.h"
#include "executor/slots.h"
#include "os/shell.h"

namespace program {

/// Runs each task on a thread of its own, which blocks while the driver is slow to take the output.
class TaskRunner final : public rpcenv::IsolatedRpcEndpoint {
 public:
  struct Options {
    std::size_t cores;
    Shell shell;
    std::filesystem::path files;           ///< Tasks find it, unless it is empty, in RPCENV_FILES.
    std::filesystem::path working_folder;  ///< Empty for the executor's own.
    std::vector<std::string> variables;    ///< Each is NAME=VALUE.
    /// This executor cannot go on, through no fault of a task's. Any thread calls it.
    std::function<void(const std::string& why)> give_up;
  };

  /// Throws if it cannot enter the working folder.
  TaskRunner(rpcenv::RpcEnv& env, Options options, rpcenv::RpcEndpointRef scheduler, const Guardian& guardian);
  ~TaskRunner() noexcept override = default;

  /// Ends the tasks, starts no more, and reports none: the driver runs them elsewhere. Any thread may call it.
  void abandon_tasks() { slots_.abandon(); }
  /// See `Slots::suspend`.
  void suspend_tasks(const std::function<void()>& pause) { slots_.suspend(pause); }

 private:
  class Report;

  void launch(LaunchTask::Reader task);
  std::unique_ptr<Slots::Taken> start(LaunchTask::Reader task);
  Slots::Taken::End follow(Slots::Taken& slot, std::chrono::microseconds timeout, Report& report) const;

  const Options options_;
  const rpcenv::RpcEndpointRef scheduler_;
  std::vector<std::string> environment_;
  Descriptor working_folder_;
  Slots slots_;
  std::once_flag shortage_warning_;
};

}  // namespace program
