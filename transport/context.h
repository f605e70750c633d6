#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include <rpcenv/peer.h>
#include <rpcenv/rpc_error.h>

#include "dispatcher/runtime/clock.h"
#include "transport/flow/budget.h"
#include "transport/flow/lane_account.h"
#include "transport/link.h"
#include "transport/weak_registry.h"

namespace rpcenv {

class Stream;

/// The most messages that one event handles, so that it does not occupy an I/O thread for long.
inline constexpr std::size_t slice_size = 1024;

struct TransportOptions {
  PeerId id{};
  std::string name = {};
  std::string cluster = {};
  std::string release = {};
  std::optional<RpcAddress> address = {};

  std::size_t max_message_size = 0;
  std::size_t window = std::size_t{256} << 10U;
  std::size_t batch_size = std::size_t{256} << 10U;
  std::size_t inbox_limit = 0;
  std::size_t outbox_limit = 0;
  std::size_t reply_limit = 0;
  std::size_t max_peers = 0;
  std::size_t max_lanes = 0;
  std::size_t max_handshakes = 0;
  Duration liveness_timeout = {};
  Duration connection_timeout = {};
  std::size_t max_streams = 0;
  std::size_t stream_limit = 0;
};

/// A whole message that came over a link. A request has `credit`, and a reply has none.
struct Arrival {
  BodyPtr body;
  CallId call = 0;  ///< 0 for a one-way request, and for a reply that nobody waits for.
  TimePoint deadline = never;
  SpentCredit credit = {};
  BodyPtr headers = {};
  bool opens_stream = false;
};

/// What the transport tells the layer above. Calls come from any thread, under the transport's locks: so they must not
/// block or run a user's code, and may call back only `Link::reply`.
class TransportListener {
 public:
  virtual ~TransportListener() = default;

  virtual void on_arrivals(Link& link, std::span<Arrival> arrivals) = 0;
  /// A send, reply or item that waited for room has been queued, or a stream's reader need wait no longer.
  virtual void on_admitted(CallId call) = 0;
  /// `message` will not be delivered or, if it is an ask, not answered. If it is one-way, keep `charge` with it.
  virtual void on_undelivered(std::string_view lane, Outgoing message, const RpcError& why,
                              Reservation charge = {}) = 0;
  /// Returns the stream that this env's `call` opens. Null if it opens none, or has completed.
  virtual std::shared_ptr<Stream> on_stream_accepted(CallId call) = 0;
  virtual void on_connected(const Peer& peer) = 0;
  virtual void on_disconnected(const Peer& peer, const RpcError& why) = 0;
  /// A problem that no caller is told of. Unauthenticated connections can cause it at any rate.
  virtual void on_warning(const std::string& text) = 0;
};

/// What all parts of one env's transport share. Links keep it beyond the env's life.
class TransportContext {
 public:
  TransportContext(TransportOptions chosen, std::shared_ptr<TransportListener> told, std::function<TimePoint()> clock)
      : options(std::move(chosen)), listener(std::move(told)), now(std::move(clock)) {}

  std::shared_ptr<InboxBudget> budget(std::string_view lane) {
    return budgets.find_or_make(std::string(lane), lane, unregistered_budget);
  }

  /// A dead letter counts against its outbox until the callback gets it, so that a slow callback slows the sender.
  std::shared_ptr<Budget> dead_letter_bytes(PeerId peer, std::string_view lane);
  /// Tells the listener that `message`, which was for that lane of that peer, is undelivered.
  void give_up(PeerId peer, std::string_view lane, Outgoing message, const RpcError& why);

  const TransportOptions options;
  const std::shared_ptr<TransportListener> listener;
  const std::function<TimePoint()> now;
  const std::shared_ptr<Budget> unregistered_budget = std::make_shared<Budget>(options.inbox_limit);
  WeakRegistry<std::string, InboxBudget> budgets;
  alignas(64) std::atomic<std::uint64_t> bytes_sent = 0;  // Kept off the cache lines that every message reads.
  std::atomic<std::uint64_t> bytes_received = 0;
  std::atomic<std::uint64_t> refused_handshakes = 0;

 private:
  WeakRegistry<std::string, Budget> dead_letters_;
};

}  // namespace rpcenv
