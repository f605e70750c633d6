#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include <rpcenv/rpcenv.h>

#include "common/job.capnp.h"
#include "driver/failure_streak.h"
#include "driver/job_page.h"
#include "driver/printer.h"
#include "driver/progress.h"
#include "driver/task_queue.h"
#include "job/job.h"

namespace program {

/// Gives tasks to executors, takes them back from those that fail or are lost, and passes the results to the printer.
class Scheduler final : public rpcenv::IsolatedThreadSafeRpcEndpoint {
 public:
  struct Events {
    /// Something has become of an executor.
    std::function<void(const std::string& news)> on_news;
    /// There are tasks, and no executor to run them.
    std::function<void()> on_idle;
    /// The job is not to go on.
    std::function<void(const std::string& why)> on_halt;
  };

  Scheduler(rpcenv::RpcEnv& env, const Job& job, Spool& spool, Printer& printer, Events events);

  // Any thread may call these.
  /// With `is_last` the list has ended.
  void add(std::deque<Task> tasks, bool is_last);
  Progress progress() const;
  /// Raises `on_idle`, behind what has come so far, if that is the state.
  void check_idle();
  /// Launches no more tasks. Results that still come are passed on, until the endpoint stops.
  void halt() { is_halted_ = true; }

  void on_start() override;
  void on_stop() override;
  void on_disconnected(const rpcenv::Peer& peer, const rpcenv::RpcError& why) override;

 private:
  struct Executor {
    rpcenv::Peer peer;
    std::string id;
    rpcenv::RpcEndpointRef runner;
    std::size_t cores;
    std::map<std::size_t, Attempt> running = {};  // By Seq.
    bool is_draining = false;
    bool has_just_failed = false;
    FailureStreak streak = {};
  };

  void on_retrieve(RetrieveJobConfig::Reader request, const rpcenv::RpcCallContext<RetrieveJobConfig>& call);
  void on_register(RegisterExecutor::Reader request, const rpcenv::RpcCallContext<RegisterExecutor>& call);
  void on_drain(const rpcenv::RpcCallContext<DrainExecutor>& call);
  void on_status(StatusUpdate::Reader status, const rpcenv::Peer& sender);
  void offer_tasks(Executor& executor);
  void offer_tasks_to_all();
  void launch(const TaskQueue::Begun& begun, Executor& executor);
  void judge(Executor& executor, bool has_failed);
  void acquit(Executor& executor);
  void run_again(const Attempt& attempt);
  void end_task(Attempt result);
  void publish_progress();
  void publish_to_page();
  void give_up(const std::string& why);

  const Job& job_;
  Spool& spool_;
  Printer& printer_;
  const Events events_;
  std::atomic<bool> is_halted_ = false;

  std::map<rpcenv::PeerId, Executor> executors_;
  TaskQueue queue_;
  Progress progress_;
  JobPage page_{job_};

  mutable std::mutex mutex_;
  Progress published_;
};

}  // namespace program
