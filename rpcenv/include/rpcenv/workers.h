// Worker processes that a driver starts, restarts and ends. docs/workers.md teaches it.
#pragma once

#include <chrono>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <rpcenv/launcher.h>
#include <rpcenv/rpcenv.h>

namespace rpcenv {

class Worker;

namespace detail {
class Supervisor;
Async<void> make_group_wait(Supervisor& group, std::size_t count, const AskOptions& options);
Async<void> make_replacement(Supervisor& group, const Worker& worker, const AskOptions& options);
}  // namespace detail

/// What a worker knows of itself.
class WorkerInfo {
 public:
  /// For the library.
  WorkerInfo(std::size_t place, RpcEndpointRef group) : index(place), group_(std::move(group)) {}

  /// A ref to the driver's endpoint with this name, pinned to the driver's process. It does not look the name up.
  RpcEndpointRef driver_ref(std::string_view name) const;

  std::size_t index;  ///< Its place in the group, from 0.

 private:
  RpcEndpointRef group_;
};

/// Registers a worker's endpoints. The worker has joined when it returns, and has failed if it throws.
using Serve = std::function<void(RpcEnv& env, const WorkerInfo& me)>;

/// Call it first in `main`. In a worker it serves until the worker ends, and then calls `std::exit`. Elsewhere it
/// returns at once. `configure` may change the settings that came from the driver, and runs before any thread starts.
void run_if_worker(const Serve& serve, const std::function<void(RpcConf&)>& configure = {});

/// One process of a group, as its driver sees it. Immutable and cheap to copy. Workers are equal when their peers are.
class Worker {
 public:
  /// For the library.
  Worker(std::size_t place, int process, Peer env, RpcEndpointRef control)
      : index_(place), pid_(process), peer_(std::move(env)), control_(std::move(control)) {}

  /// Its place in the group, which its successor will have too.
  std::size_t index() const noexcept { return index_; }
  /// Its process id on its own host. 0 in a simulation.
  int pid() const noexcept { return pid_; }
  /// Its env, whose name is such as "local#3".
  const Peer& peer() const noexcept { return peer_; }
  /// A ref to its endpoint with this name, pinned to this process. It does not look the name up.
  RpcEndpointRef ref(std::string_view name) const;

  friend bool operator==(const Worker& a, const Worker& b) noexcept { return a.peer_ == b.peer_; }

 private:
  std::size_t index_;
  int pid_;
  Peer peer_;
  RpcEndpointRef control_;
};

/// A group's callbacks and limits. Later releases add members at the end only.
///
/// The callbacks run one at a time. If a thread-safe endpoint's handler or `on_start` made the group, they run in its
/// inbox, and otherwise on the shared loop. A failure that no callback is given goes to the log.
struct WorkerOptions {
  /// After the worker's `Serve` has returned. For each index, this and `on_left` alternate.
  std::function<void(const Worker&)> on_joined = {};
  /// It has ended, was lost, or is being replaced or removed. `why` has its exit status and its last output.
  std::function<void(const Worker&, const RpcError& why)> on_left = {};
  /// The place has had `max_failures` in a row, and stays empty. `why` is the last.
  std::function<void(std::size_t index, const RpcError& why)> on_given_up = {};

  /// A *failure* is a process that does not join, or that ends within `stable_time` of joining.
  std::size_t max_failures = 5;
  std::chrono::nanoseconds stable_time = std::chrono::seconds(10);  ///< See `max_failures`.
  /// How long a process may take to connect, and then again to join, before it is killed.
  std::chrono::nanoseconds join_timeout = std::chrono::minutes(2);
  /// How long a worker may take to read what is queued for it, and then again to end cleanly, before it is killed.
  std::chrono::nanoseconds stop_timeout = std::chrono::minutes(2);
};

/// Keeps one worker process running in each of its places. Any thread may call it.
///
/// Of a wait's options only the timeout counts, and by default there is none. It completes after the callbacks so far
/// have run, unless it blocks a handler. Tokens follow the rules given at `RpcEndpointRef`.
class WorkerGroup {
 public:
  /// Returns without waiting for a launch. Throws `invalid_argument` if `driver` is in client mode, or has neither a
  /// secret nor certificates and a launcher leaves the machine.
  WorkerGroup(RpcEnv& driver, Launchers launchers, WorkerOptions options = {});
  WorkerGroup(const WorkerGroup&) = delete;
  WorkerGroup& operator=(const WorkerGroup&) = delete;
  /// Shuts the workers down cleanly, and waits for their end and for a running callback. No more callbacks start.
  /// The driver's shutdown ends the workers too.
  ~WorkerGroup();

  /// The workers that have joined and not left, by index.
  std::vector<Worker> members() const;

  /// Blocks until there are `count` members. Throws `unreachable`, with the last failure, once too few places are left.
  void wait_sync(std::size_t count, const AskOptions& options = {}) const {
    detail::make_group_wait(*supervisor_, count, options).wait();
  }
  /// The same, completing with `(std::exception_ptr)`.
  template <boost::asio::completion_token_for<void(std::exception_ptr)> Token>
  auto wait(std::size_t count, const AskOptions& options, Token&& token) const {
    return detail::initiate<void, Token>(
        token, [group = supervisor_, count, options] { return detail::make_group_wait(*group, count, options); });
  }

  /// Starts a successor to `worker`, and once that has joined, ends `worker` cleanly. Blocks until it has ended. If no
  /// successor joins, this throws `unreachable` and `worker` stays. A timeout ends only the wait.
  void replace_sync(const Worker& worker, const AskOptions& options = {}) {
    detail::make_replacement(*supervisor_, worker, options).wait();
  }
  /// The same, completing with `(std::exception_ptr)`.
  template <boost::asio::completion_token_for<void(std::exception_ptr)> Token>
  auto replace(const Worker& worker, const AskOptions& options, Token&& token) {
    return detail::initiate<void, Token>(
        token, [group = supervisor_, worker, options] { return detail::make_replacement(*group, worker, options); });
  }

  /// Ends the worker at `index` cleanly, and starts no other there. It does not wait. Throws `invalid_argument` if
  /// there is no such place.
  void remove(std::size_t index);

 private:
  const std::shared_ptr<detail::Supervisor> supervisor_;
};

}  // namespace rpcenv
