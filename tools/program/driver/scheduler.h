#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include <rpcenv/rpcenv.h>

#include "common/job.capnp.h"
#include "driver/printer.h"
#include "driver/task_file.h"

namespace program {

struct Job {
  struct File {
    std::string name;
    std::string path;
  };
  std::vector<Task> tasks;
  std::optional<std::chrono::nanoseconds> task_timeout;
  std::vector<File> files;
};

/// Gives tasks to executors, takes them back from those that are lost, and passes results to the printer in order.
class Scheduler final : public rpcenv::IsolatedThreadSafeRpcEndpoint {
 public:
  struct Events {
    std::function<void(const std::string& id, const rpcenv::RpcError& why)> on_executor_lost;
    /// There are tasks, and no executor to run them.
    std::function<void()> on_idle;
  };

  Scheduler(rpcenv::RpcEnv& env, Job job, Spool& spool, Printer& printer, Events events);

  /// Any thread may call these.
  std::size_t ended_tasks() const { return ended_.load(); }
  std::size_t executor_count() const { return executor_count_.load(); }
  /// Raises `on_idle`, behind what has come so far, if that is the state.
  void check_idle();

  void on_start() override { print_in_order(); }
  void on_disconnected(const rpcenv::Peer& peer, const rpcenv::RpcError& why) override;
  void on_error(const std::exception_ptr& error) override;

 private:
  struct Executor {
    std::string id;
    rpcenv::RpcEndpointRef runner;
    std::size_t cores;
    std::map<std::size_t, Output> running = {};
  };
  struct Result {
    Output output;
    std::string failure;
  };

  void on_status(StatusUpdate::Reader status, const rpcenv::Peer& sender);
  void offer_tasks(Executor& executor);
  void end_task(std::size_t task, Result result);
  void print_in_order();
  bool is_done() const { return ended_ == job_.tasks.size(); }

  const Job job_;
  Spool& spool_;
  Printer& printer_;
  const Events events_;
  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();

  std::unordered_map<rpcenv::PeerId, Executor> executors_;
  std::size_t executors_seen_ = 0;
  std::size_t next_new_ = 0;
  std::set<std::size_t> to_retry_;
  std::unordered_map<std::size_t, int> lost_attempts_;
  std::map<std::size_t, Result> unprinted_;
  std::size_t next_to_print_ = 0;
  std::size_t failed_ = 0;
  std::atomic<std::size_t> ended_ = 0;
  std::atomic<std::size_t> executor_count_ = 0;
};

}  // namespace program
