#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <rpcenv/workers.h>

#include "dispatcher/runtime/clock.h"

namespace rpcenv::detail {

/// Why a worker has gone, or has not joined.
struct WorkerFailure {
  RpcError with_output() const;

  RpcError error;
  std::string last_output = {};  ///< It may hold secrets, so the status page does not get it.
};

/// One process of a group, from its launch until it has ended and its connection has closed. It kills the process if
/// a step takes too long. For the supervisor's thread.
class WorkerProcess {
 public:
  /// In order. Any may be skipped.
  enum class Phase : std::uint8_t {
    launched,
    attached,  ///< It has connected, and runs its `Serve`.
    joined,
    draining,  ///< It is to stop once the requests that are queued for it have been sent.
    stopping,  ///< It has been told to stop, or its connection has closed.
    ending,    ///< It has been killed or has ended, and only news of it is awaited.
    over,
  };

  WorkerProcess(Caller& caller, const WorkerOptions& options, std::string name);

  void set_kill(Launcher::Kill kill) { kill_ = std::move(kill); }
  /// False unless it is the first time, and in time.
  bool on_attach(const Worker& attached, RpcEndpointRef control);
  void on_ready();
  void on_disconnected(const RpcError& why);
  void on_end(std::string how, std::string last_output);

  /// Ends it cleanly, or kills it if it has not joined. Its queue must stay empty for `grace` after the group has run
  /// that many `callbacks`, since its users may not know yet.
  void retire(std::uint64_t callbacks, Duration grace);
  /// The driver's env has stopped, so no disconnect will be reported.
  void forget_connection();
  void kill(ErrorCode code, const std::string& why);
  /// Takes the steps that are due, and returns when the next is.
  TimePoint advance(std::uint64_t callbacks_run);

  Phase phase() const { return phase_; }
  /// Present from `attached` on.
  const std::optional<Worker>& worker() const { return worker_; }
  TimePoint joined_at() const { return joined_at_; }
  /// These two once it is over.
  bool was_killed() const { return killed_for_.has_value(); }
  WorkerFailure failure() const;

 private:
  void enter(Phase phase, Duration limit);
  TimePoint drain(std::uint64_t callbacks_run);
  void on_deadline();

  Caller& caller_;
  const WorkerOptions& options_;
  const std::string name_;
  Launcher::Kill kill_;
  Phase phase_ = Phase::launched;
  TimePoint deadline_;
  TimePoint joined_at_ = never;

  std::optional<Worker> worker_;
  RpcEndpointRef control_;  // Empty unless it is connected.

  std::uint64_t callbacks_before_stop_ = 0;
  Duration grace_ = {};
  TimePoint drained_at_ = never;

  std::optional<RpcError> disconnect_;
  std::optional<RpcError> killed_for_;
  std::optional<std::string> how_ended_;
  std::string last_output_;
};

}  // namespace rpcenv::detail
