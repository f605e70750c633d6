#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include <boost/intrusive/list.hpp>

#include "dispatcher/inbox.h"
#include "dispatcher/runtime/progress.h"
#include "rpcenv/calls/handler_scope.h"
#include "rpcenv/stats/endpoint_meter.h"

namespace rpcenv::detail {

class Caller;
class EndpointState;

/// An env's pending operations and their callbacks are split this many ways by peer, so that they seldom share a lock.
inline constexpr std::uint32_t operation_shards = 8;

struct EndDelay {
  void operator()(EndpointState* endpoint) const;
  /// Only requests from before the stop count as progress, since work can make more work without end.
  bool is_progress = false;
};
/// Delays an endpoint's `on_stop` until it is destroyed. It must not outlive the endpoint.
using StopDelay = std::unique_ptr<EndpointState, EndDelay>;

/// What an endpoint's stop cancels next. Background work is that which serves no request.
enum class StopStep : std::uint8_t {
  begun,
  background_calls,
  background_coroutines,  ///< This and `all_coroutines` come while no handler of the endpoint runs.
  all_calls,
  all_coroutines,
  blocked_calls,  ///< A shutdown has given up, and also ends the calls that handlers wait for.
};

/// Work that an endpoint's stop may have to cancel: an operation, a coroutine, an unanswered ask or a stream.
class EndpointWork : public boost::intrusive::list_base_hook<> {
 public:
  /// `self` is this object. It does nothing after `leave`.
  void join(EndpointState& endpoint, std::weak_ptr<EndpointWork> self, StopDelay delay);
  /// Any thread may call it, any number of times.
  void leave();
  bool has_left() const { return state_.load() == State::left; }

 protected:
  EndpointWork() = default;
  /// In place of `join`, for an operation that the endpoint's own `Caller` lists. No other thread may have it yet.
  void hold(EndpointState& endpoint, StopDelay delay);
  bool is_held() const { return state_.load(std::memory_order_relaxed) == State::held; }
  ~EndpointWork() {
    if (state_.load() == State::joined) unlist();
  }

 private:
  friend class EndpointState;
  enum class State : std::uint8_t { fresh, joined, held, left };

  /// It runs with no lock held.
  virtual void on_stop_step(StopStep step) = 0;
  void unlist();

  std::atomic<State> state_ = State::fresh;
  std::shared_ptr<EndpointState> endpoint_;
  std::weak_ptr<EndpointWork> self_;
  StopDelay delay_;
};

/// The part of an endpoint that operations and streams need: its inbox, its statistics, and the work that its stop
/// waits for. Any thread may call it, except where it says otherwise.
class EndpointState : public Recipient, public std::enable_shared_from_this<EndpointState> {
 public:
  Inbox& inbox() const { return *inbox_; }
  EndpointMeter& meter() { return meter_; }
  /// The caller of its own env.
  Caller& home() const { return home_; }

  /// For requests that have arrived, each of which then needs a `StopDelay`. Returns whether the stop has yet to begin.
  bool add_delays(std::size_t count) {
    delays_ += count + version_step;
    return !is_stopping();
  }
  StopDelay delay_stop(bool is_progress = false) {
    add_delays(1);
    return {this, {is_progress}};
  }
  /// From its own inbox: whether the stop has cancelled work of this kind. Later such work does not delay it.
  bool has_cancelled(bool is_accepted_work) const {
    return cancelled_ >= (is_accepted_work ? StopStep::all_calls : StopStep::background_calls);
  }

  bool is_stopping() const { return is_stopping_.load(); }
  bool has_given_up() const { return has_given_up_.load(); }
  Progress progress() const { return {done_.load(), delays_.load() & count_mask}; }
  /// Changes whenever a delay begins or ends.
  std::uint64_t version() const { return delays_.load(); }
  /// Once the inbox takes no more requests: closes it when the last delay ends.
  void close_inbox_when_done();
  /// Tells all the work that has joined, once this thread holds no lock.
  void announce(StopStep step);

  /// Before the callback for a reply from `peer` is put in the inbox.
  virtual void before_reply_from(const Peer& peer) = 0;

  /// The pending operations that it has started in its own env. Each shard of the `Caller` keeps one list under its own
  /// lock, which an operation takes anyway.
  std::array<boost::intrusive::list<EndpointWork>, operation_shards> operations;

 protected:
  EndpointState(Caller& home, Inbox::Concurrency concurrency, Watchdog& watchdog);

  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> has_given_up_ = false;
  StopStep cancelled_ = StopStep::begun;  // Changes only while no handler runs.

 private:
  friend class EndpointWork;
  friend struct EndDelay;

  // The parts of `delays_`, from its lowest bits up.
  static constexpr std::uint64_t count_mask = UINT32_MAX;
  static constexpr std::uint64_t closing = count_mask + 1;
  static constexpr std::uint64_t version_step = closing << 1U;

  Caller& home_;
  const std::shared_ptr<Inbox> inbox_;
  EndpointMeter meter_;
  alignas(64) std::atomic<std::uint64_t> delays_ = 0;  // Every request writes it, so it has its own cache line.
  std::atomic<std::uint64_t> done_ = 0;
  std::mutex work_mutex_;
  boost::intrusive::list<EndpointWork> work_;
};

inline void EndDelay::operator()(EndpointState* endpoint) const {
  if (is_progress && endpoint->is_stopping()) ++endpoint->done_;
  constexpr std::uint64_t closing = EndpointState::closing;
  if ((endpoint->delays_.fetch_sub(1) & (closing | EndpointState::count_mask)) == closing + 1)
    endpoint->inbox().close();
}

/// An inbox message that calls `function` on behalf of `endpoint`, which may be null. Statistics call it `what`.
/// It keeps its place among the messages of `sender`.
template <typename Function>
std::unique_ptr<InboxMessage> make_callback(EndpointState* endpoint, Function function, const char* what = "callback",
                                            PeerId sender = {}) {
  struct Callback final : InboxMessage {
    Callback(EndpointState* whose, Function&& given, const char* called, PeerId from)
        : owner(whose), name(called), peer(from), call(std::move(given)) {}
    void run(bool more_waiting) override {
      const HandlerScope scope(owner, more_waiting);
      if (owner == nullptr) return call();
      const EndpointMeter::Activity activity(owner->meter(), name);
      call();
    }
    std::uint64_t sender() const override { return static_cast<std::uint64_t>(peer); }

    EndpointState* owner;
    const char* name;
    PeerId peer;
    Function call;
  };
  return std::make_unique<Callback>(endpoint, std::move(function), what, sender);
}

}  // namespace rpcenv::detail
