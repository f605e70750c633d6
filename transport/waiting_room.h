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

#include "transport/route.h"

namespace rpcenv {

/// The requests that wait for a connection. Each stands in the line of its address and in that of its peer id, and may
/// leave only from the front of both, so that no request passes one that may be for the same peer.
/// For one thread at a time.
class WaitingRoom {
 public:
  /// Is given a request that is first in its lines, and returns whether it has dealt with it.
  using Dispatch = std::function<bool(const Route&, Outgoing&)>;
  /// Is given any request, and returns whether it has dealt with it.
  using Evict = Dispatch;

  /// `limit` is on the bytes for one lane at one address.
  WaitingRoom(std::size_t limit, Dispatch dispatch) : limit_(limit), dispatch_(std::move(dispatch)) {}
  WaitingRoom(const WaitingRoom&) = delete;
  WaitingRoom& operator=(const WaitingRoom&) = delete;

  bool empty() const { return entries_.empty(); }
  bool has(const RpcAddress& address) const { return by_address_.contains(address); }
  bool has(PeerId peer) const { return by_peer_.contains(peer); }

  /// Leaves `message` and returns false if it is a plain send and has no place.
  bool add(const RoutePtr& route, Outgoing& message);
  bool withdraw(CallId call);

  template <typename Visit>
  void for_each_route(const RpcAddress& address, Visit visit) const {
    if (!has(address)) return;
    for (const Entry& entry : by_address_.at(address)) visit(*entry.route);
  }

  /// These dispatch from the front of a line, and then from every line that this frees.
  void advance(const RpcAddress& address);
  void advance(PeerId peer);
  void evict(const RpcAddress& address, const Evict& evict);
  void evict_all(const Evict& evict);

 private:
  using Hook = boost::intrusive::list_member_hook<>;
  struct Entry {
    RoutePtr route;
    Outgoing message;
    CallId call;
    std::size_t cost;
    std::list<Entry>::iterator position = {};
    Hook in_address_line = {};
    Hook in_peer_line = {};
  };
  template <Hook Entry::*hook>
  using Line = boost::intrusive::list<Entry, boost::intrusive::member_hook<Entry, Hook, hook>>;
  using Lane = std::pair<std::optional<RpcAddress>, std::string>;

  Entry* first_at(const RpcAddress& address);
  Entry* first_for(PeerId peer);
  void remove(Entry& entry);
  void dispatch_if_first(Entry* entry);
  void advance_freed();

  const std::size_t limit_;
  const Dispatch dispatch_;
  std::list<Entry> entries_;
  std::unordered_map<RpcAddress, Line<&Entry::in_address_line>> by_address_;
  std::unordered_map<PeerId, Line<&Entry::in_peer_line>> by_peer_;
  std::unordered_map<CallId, Entry*> by_call_;
  std::map<Lane, std::size_t> bytes_;
  std::vector<RoutePtr> freed_;  // Routes whose lines have lost an entry.
};

}  // namespace rpcenv
