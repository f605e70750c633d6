#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include <boost/intrusive/list.hpp>

#include "transport/context.h"
#include "transport/peers/route.h"

namespace rpcenv {

/// The requests that wait for a connection. Each is in the queue of its address and in that of its peer id. It may
/// leave only from the front of both, so it never overtakes a request that may be for the same peer.
///
/// One call handles at most `slice_size` requests. For one thread at a time.
class DialQueue {
 public:
  /// Gets a request that is first in both its queues, and returns whether it has taken the request.
  using Dispatch = std::function<bool(const Route&, Outgoing&)>;
  using Select = std::function<bool(const Route&, const Outgoing&)>;

  /// `wake_at` must see that `expire_sends` and `work` are called at that time.
  DialQueue(TransportContext& context, Dispatch dispatch, std::function<void(TimePoint)> wake_at)
      : context_(context), dispatch_(std::move(dispatch)), wake_at_(std::move(wake_at)) {}
  DialQueue(const DialQueue&) = delete;
  DialQueue& operator=(const DialQueue&) = delete;

  bool empty() const { return entries_.empty(); }
  bool has(const RpcAddress& address) const { return by_address_.contains(address); }
  bool has(PeerId peer) const { return by_peer_.contains(peer); }

  /// Leaves `message` and returns false if it is a plain send and its outbox is full.
  bool add(const RoutePtr& route, Outgoing& message) noexcept;
  bool withdraw(CallId call);

  template <typename Visit>
  void for_each_route(const RpcAddress& address, Visit visit) const {
    if (!has(address)) return;
    for (const Entry& entry : by_address_.at(address)) visit(*entry.route);
  }

  /// These dispatch from the front of a queue, and then from every queue that this unblocks.
  void advance(const RpcAddress& address);
  void advance(PeerId peer);
  /// These give up the requests that `select` picks: the first at the next `advance`.
  void mark_evicted(const RpcAddress& address, const Select& select, const RpcError& why);
  void evict_all(const Select& select, const RpcError& why);
  /// Gives up the plain sends that are past their deadline. Any other request has a call, which is timed.
  void expire_sends();

  bool has_work() const { return !evicted_.empty() || !freed_.empty(); }
  void work() noexcept;

 private:
  using Hook = boost::intrusive::list_member_hook<>;
  // Whose limit a request counts against: a lane at an address or, if there is none, at a peer.
  using Outbox = std::tuple<std::optional<RpcAddress>, PeerId, std::string>;
  using OutboxBytes = std::map<Outbox, std::size_t>;
  struct Entry {
    RoutePtr route;
    Outgoing message;
    CallId call;
    std::size_t cost;
    OutboxBytes::iterator outbox;
    std::list<Entry>::iterator position = {};
    std::shared_ptr<const RpcError> eviction = {};
    Hook in_address_line = {};
    Hook in_peer_line = {};
    Hook among_evicted = {};
  };
  template <Hook Entry::*hook>
  using Line = boost::intrusive::list<Entry, boost::intrusive::member_hook<Entry, Hook, hook>>;

  template <typename Entries>
  void mark_evicted_among(Entries& entries, const Select& select, const RpcError& why);
  void expire_sends_at(TimePoint time);
  Entry* first_at(const RpcAddress& address);
  Entry* first_for(PeerId peer);
  void remove(Entry& entry);
  void look_at(Entry* entry);
  void dispatch_if_first(Entry* entry);

  TransportContext& context_;
  const Dispatch dispatch_;
  const std::function<void(TimePoint)> wake_at_;
  std::list<Entry> entries_;
  std::unordered_map<RpcAddress, Line<&Entry::in_address_line>> by_address_;
  std::unordered_map<PeerId, Line<&Entry::in_peer_line>> by_peer_;
  std::unordered_map<CallId, Entry*> by_call_;
  OutboxBytes bytes_;
  Line<&Entry::among_evicted> evicted_;
  std::vector<RoutePtr> freed_;  // Routes whose queues may be unblocked.
  TimePoint next_expiry_ = never;
};

}  // namespace rpcenv
