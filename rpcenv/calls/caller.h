#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <rpcenv/rpc_conf.h>

#include "rpcenv/calls/env_state.h"
#include "rpcenv/calls/operation.h"
#include "rpcenv/stats/counters.h"
#include "rpcenv/stats/warnings.h"
#include "transport/transport.h"

namespace rpcenv::detail {

/// The table of an env's pending operations, by id and by deadline, and the parts of the env that operations use.
/// Any thread may call it.
class Caller {
 public:
  /// The inbox of the endpoint that has a name in this env, or null.
  using FindInbox = std::function<std::shared_ptr<Inbox>(std::string_view name)>;

  /// `conf` is resolved. All of these outlive this object.
  Caller(const RpcConf& conf, const EnvState& state, Platform& platform, Transport& transport,
         const MessageLoops& loops, Warnings& warnings, FindInbox find_inbox);

  /// Before any operation: a pointer to this object that keeps its whole env alive.
  void set_self(std::weak_ptr<Caller> self) { self_ = std::move(self); }
  std::shared_ptr<Caller> share() const { return self_.lock(); }

  const RpcConf& conf() const { return conf_; }
  Duration poll_time() const { return poll_time_; }
  const EnvState& state() const { return state_; }
  Platform& platform() const { return platform_; }
  Runtime& runtime() const { return runtime_; }
  TimePoint now() const { return runtime_.now(); }
  PeerTable& peers() const { return transport_.peers(); }
  TransportListener& listener() const { return *transport_.context().listener; }
  Completions& completions() { return completions_; }
  Warnings& warnings() const { return warnings_; }

  /// Makes `operation` pending, and gives it an id.
  void add(Operation& operation);
  /// These give null unless it is pending. After `take` it no longer is.
  OperationPtr find(CallId id) const;
  OperationPtr take(CallId id);
  /// Does nothing unless it is pending.
  void set_deadline(Operation& operation, TimePoint deadline);
  /// Visits the pending operations with no lock held.
  void for_each(const std::function<void(Operation&)>& visit) const;
  /// See `EndpointState::operations`.
  std::vector<std::weak_ptr<EndpointWork>> operations_of(EndpointState& endpoint) const;

  /// Completes the calls that `replies` answer. It runs no user code under a lock.
  void on_replies(const Peer& sender, std::span<Arrival> replies);
  /// Empty if the calling thread may wait for the far end of `route`, which may be null.
  std::string_view why_blocking_deadlocks(const Route* route) const;

  /// Aborts the operations that end at this step. From `endpoints_stopped` on, new timers fail too.
  void abort_at(ShutdownStep step);
  bool has_stopped_timers() const { return has_stopped_timers_.load(); }
  void stop_alarm() { alarm_->stop(); }
  /// Frees what a burst of operations has left.
  void shrink();

  ErrorCounts failed_calls;
  std::atomic<std::uint64_t> late_replies = 0;

 private:
  using Deadline = std::pair<TimePoint, CallId>;
  // An id is a serial number in its high half, and a slot and a shard in its low half.
  struct alignas(64) Shard {
    OperationPtr* find(CallId id);
    OperationPtr take(CallId id);
    bool is_stale(const Deadline& entry);
    void drop_stale_deadlines();

    std::mutex mutex;
    std::vector<OperationPtr> slots;
    std::vector<std::uint32_t> free_slots;
    // A heap, earliest first. An entry stays when its operation completes, until most entries are stale.
    std::vector<Deadline> deadlines;
    std::uint32_t last_serial = 0;
    TimePoint alarm = never;  // The alarm is set for this time or earlier.
  };

  Shard& shard_of(CallId id) const { return shards_[id % operation_shards]; }
  void schedule_and_unlock(Shard& shard, Operation& operation, std::unique_lock<std::mutex>& lock);
  void expire();

  const RpcConf& conf_;
  const Duration poll_time_;
  const EnvState& state_;
  Platform& platform_;
  Runtime& runtime_;
  Transport& transport_;
  Warnings& warnings_;
  const FindInbox find_inbox_;
  std::weak_ptr<Caller> self_;
  mutable std::array<Shard, operation_shards> shards_;
  Completions completions_;
  std::atomic<bool> has_stopped_timers_ = false;
  const std::unique_ptr<Alarm> alarm_;
};

}  // namespace rpcenv::detail
