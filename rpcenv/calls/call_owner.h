#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include <rpcenv/peer.h>

#include "dispatcher/inbox.h"
#include "rpcenv/meters/endpoint_meter.h"

namespace rpcenv::detail {

class Caller;
class CallOwner;

/// Keeps an endpoint alive and its `on_stop` from running, for as long as any copy lives. Each of the endpoint's own
/// calls and coroutines has one.
class StopDelay {
 public:
  /// Empty.
  StopDelay() = default;

  explicit operator bool() const { return owner_ != nullptr; }
  CallOwner* get() const { return owner_.get(); }
  CallOwner* operator->() const { return get(); }

 private:
  friend class CallOwner;
  explicit StopDelay(std::shared_ptr<CallOwner> owner) : owner_(std::move(owner)) {}

  std::shared_ptr<CallOwner> owner_;
};

/// An endpoint, as far as the calls that its handlers make need to know it: an inbox for their callbacks, and a stop
/// that ends them. Any thread may call it, except where it says otherwise.
class CallOwner : public Recipient, public std::enable_shared_from_this<CallOwner> {
 public:
  CallOwner(const CallOwner&) = delete;
  CallOwner& operator=(const CallOwner&) = delete;

  /// Unique in the process, and never 0.
  std::uint64_t id() const { return id_; }
  Inbox& inbox() const { return *inbox_; }
  EndpointMeter& meter() { return meter_; }
  /// The caller of its own env.
  Caller& home() const { return home_; }

  /// From its own inbox. Once its backlog is done, the result keeps it alive, but no longer delays `on_stop`.
  StopDelay delay_stop() { return own_delay_ ? own_delay_ : StopDelay(shared_from_this()); }
  /// From its own inbox: whether its backlog is done, so that its calls and coroutines are being ended.
  bool is_unwinding() const { return !own_delay_; }

  /// One of its handlers makes a call through `caller`, which may be another env's.
  void on_call_through(Caller& caller);
  /// The callers of other envs that its handlers have used.
  std::vector<std::shared_ptr<Caller>> other_callers() const;
  /// Before the callback of a reply from `peer` is put in its inbox.
  virtual void before_reply_from(const Peer& peer) = 0;

 protected:
  CallOwner(Caller& home, Inbox::Concurrency concurrency, Watchdog& watchdog, Duration slow_time);

  /// From OnStart.
  void begin_life();
  /// From OnBacklogDone: fails its calls. Its inbox is closed once the result, and every other `StopDelay`, has gone.
  StopDelay begin_unwinding();

 private:
  const std::uint64_t id_;
  Caller& home_;
  const std::shared_ptr<Inbox> inbox_;
  EndpointMeter meter_;
  StopDelay own_delay_;
  mutable std::mutex mutex_;
  std::vector<std::weak_ptr<Caller>> other_callers_;
};

}  // namespace rpcenv::detail
