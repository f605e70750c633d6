#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "rpcenv/api/env_core.h"
#include "rpcenv/workers/place.h"
#include "rpcenv/workers/ticket.h"

namespace rpcenv::detail {

/// The driver's side of a `WorkerGroup`. It has a thread of its own, and is no endpoint, because it must outlast the
/// driver's shutdown. That thread owns the places, and other threads `post` to it.
class Supervisor : public std::enable_shared_from_this<Supervisor> {
 public:
  /// Runs on the supervisor's thread. Whether a wait is over. It throws `RpcError` if that can never be.
  using Goal = std::function<bool()>;

  Supervisor(std::shared_ptr<EnvCore> core, WorkerOptions options);

  /// Once, on the thread that makes the group.
  void start(Launchers launchers);
  /// Once. Ends the workers, and waits for that.
  void stop();

  // Any thread may call these.
  Caller& caller() const { return core_->caller(); }
  std::size_t size() const { return size_; }
  std::vector<Worker> members() const;
  /// How many workers have joined, and the last failure of one that is missing.
  std::string progress() const;
  /// False if the thread has ended, and `step` will not run.
  bool post(Task step);

  // For its own thread.
  const std::deque<Place>& places() const { return places_; }
  Place& place(std::size_t index) { return places_[index]; }
  /// Completes `operation` when `goal` is met. `blocks_handler` says that callbacks may be stuck behind it.
  void add_wait(OperationPtr operation, Goal goal, bool blocks_handler);

 private:
  class Endpoint;
  struct Wait {
    OperationPtr operation;
    Goal goal;
    bool blocks_handler;
    std::optional<std::uint64_t> callbacks_before_end = {};  // Set once the goal is met.
  };

  void run();
  TimePoint advance();
  TimePoint launch_those_due();
  void launch(std::size_t index);
  void end_workers();
  void stop_endpoints();
  void publish();
  void post_callback(std::function<void()> callback);
  bool settle(Wait& wait);

  const std::shared_ptr<EnvCore> core_;
  WorkerOptions options_;
  std::size_t size_ = 0;
  Ticket ticket_;
  std::shared_ptr<HostedEndpoint> endpoint_;
  std::shared_ptr<HostedEndpoint> callback_endpoint_;
  std::unique_ptr<Thread> thread_;

  Place::Group shared_{caller(), options_};
  std::deque<Place> places_;
  std::map<std::string, std::pair<std::size_t, Place::Process>> by_token_;  // With their indexes, until they are over.
  std::list<Wait> waits_;
  std::uint64_t callbacks_run_ = 0;
  bool is_ending_ = false;
  bool has_endpoint_ = true;

  mutable std::mutex mutex_;  // Guards the rest.
  Condition changed_;
  std::vector<Task> mail_;
  std::vector<Worker> members_;
  std::string last_failure_;
  std::thread::id callback_thread_;  // That of the callback that is running.
  bool takes_callbacks_ = true;
  bool has_ended_ = false;
};

}  // namespace rpcenv::detail
