#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include <rpcenv/peer.h>

#include "dispatcher/inbox.h"
#include "rpcenv/calls/accepted_work.h"
#include "rpcenv/stats/endpoint_meter.h"

namespace rpcenv::detail {

class Caller;
class CallOwner;

/// Keeps an endpoint alive and its `on_stop` from running. Each of the endpoint's own calls and coroutines has one.
class StopDelay {
 public:
  /// Empty.
  StopDelay() = default;
  StopDelay(StopDelay&&) noexcept = default;
  StopDelay& operator=(StopDelay&& other) noexcept {
    std::swap(owner_, other.owner_);
    std::swap(piece_, other.piece_);
    return *this;
  }

  explicit operator bool() const { return owner_ != nullptr; }
  CallOwner* get() const { return owner_.get(); }
  CallOwner* operator->() const { return get(); }

 private:
  friend class CallOwner;

  StopDelay(std::shared_ptr<CallOwner> owner, AcceptedWork::Piece piece)
      : owner_(std::move(owner)), piece_(std::move(piece)) {}

  std::shared_ptr<CallOwner> owner_;
  AcceptedWork::Piece piece_;
};

/// Which of an endpoint's calls and coroutines its stop ends. Background ones are those that work for no request.
enum class Cancels : std::uint8_t { nothing, background, all };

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
  AcceptedWork& work() { return work_; }
  /// The caller of its own env.
  Caller& home() const { return home_; }

  /// From its own inbox. For a kind of work that its stop has cancelled, the result only keeps it alive.
  StopDelay delay_stop(bool is_accepted_work, bool is_progress = false);
  /// From its own inbox: whether its stop has cancelled the background work, so that no more of that is to begin.
  bool is_unwinding() const { return cancelled_ != Cancels::nothing; }

  /// One of its handlers makes a call through `caller`, which may be another env's.
  void on_call_through(Caller& caller);
  /// The callers of other envs that its handlers have used.
  std::vector<std::shared_ptr<Caller>> other_callers() const;
  /// Before the callback of a reply from `peer` is put in its inbox.
  virtual void before_reply_from(const Peer& peer) = 0;

 protected:
  CallOwner(Caller& home, Inbox::Concurrency concurrency, Watchdog& watchdog, Duration slow_time);

  /// With no lock held.
  void fail_calls(Cancels which);
  /// The same from a message that runs alone. Later calls of those kinds do not delay `on_stop`.
  void unwind(Cancels which);

 private:
  const std::uint64_t id_;
  Caller& home_;
  const std::shared_ptr<Inbox> inbox_;
  EndpointMeter meter_;
  AcceptedWork work_{*inbox_};
  Cancels cancelled_ = Cancels::nothing;
  mutable std::mutex mutex_;
  std::vector<std::weak_ptr<Caller>> other_callers_;
};

}  // namespace rpcenv::detail
