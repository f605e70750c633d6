#pragma once

#include <atomic>
#include <filesystem>
#include <mutex>
#include <string>
#include <vector>

#include <rpcenv/rpcenv.h>

#include "common/job.capnp.h"
#include "executor/guardian.h"
#include "os/child.h"

namespace program {

/// Runs each task on a thread of its own, which blocks while the driver is slow to take the output.
class TaskRunner final : public rpcenv::IsolatedRpcEndpoint {
 public:
  /// Tasks find `files`, unless it is empty, in RPCENV_FILES.
  TaskRunner(rpcenv::RpcEnv& env, std::size_t cores, rpcenv::RpcEndpointRef scheduler, const Guardian& guardian,
             const std::filesystem::path& files);

  /// Kills the tasks, starts no more, and reports none: the driver runs them elsewhere. Any thread may call it.
  void abandon_tasks();

 private:
  class Slot;
  class Report;

  void launch(LaunchTask::Reader task);
  std::optional<std::string> run(LaunchTask::Reader task, Report& report);

  const rpcenv::RpcEndpointRef scheduler_;
  const Guardian& guardian_;
  std::vector<std::string> environment_;
  std::atomic<bool> abandoned_ = false;

  std::mutex mutex_;
  std::vector<std::size_t> free_slots_;
  std::vector<const Child*> shells_;  // By slot.
};

}  // namespace program
