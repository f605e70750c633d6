#include "transport/waiting_room.h"

#include <utility>

namespace rpcenv {
namespace {

template <typename Lines, typename Key, typename Entry>
void leave(Lines& lines, const Key& key, Entry& entry) {
  const auto line = lines.find(key);
  line->second.erase(line->second.iterator_to(entry));
  if (line->second.empty()) lines.erase(line);
}

}  // namespace

bool WaitingRoom::add(const RoutePtr& route, Outgoing& message) {
  const std::size_t cost = message.cost();
  std::size_t& bytes = bytes_[{route->address, route->lane}];
  if (message.kind == Outgoing::Kind::send) {
    if (bytes > 0 && bytes + cost > limit_) return false;
    message.kind = Outgoing::Kind::accepted_send;
  }
  bytes += cost;
  const CallId call = message.call;
  const auto position = entries_.insert(entries_.end(), {route, std::move(message), call, cost});
  position->position = position;
  if (route->address) by_address_[*route->address].push_back(*position);
  if (route->peer != PeerId{}) by_peer_[route->peer].push_back(*position);
  if (call != 0) by_call_.emplace(call, &*position);
  dispatch_if_first(&*position);
  advance_freed();
  return true;
}

bool WaitingRoom::withdraw(CallId call) {
  const auto found = by_call_.find(call);
  if (found == by_call_.end()) return false;
  remove(*found->second);
  advance_freed();
  return true;
}

void WaitingRoom::advance(const RpcAddress& address) {
  dispatch_if_first(first_at(address));
  advance_freed();
}

void WaitingRoom::advance(PeerId peer) {
  dispatch_if_first(first_for(peer));
  advance_freed();
}

void WaitingRoom::evict(const RpcAddress& address, const Evict& evict) {
  std::vector<Entry*> line;
  if (has(address)) {
    for (Entry& entry : by_address_.at(address)) line.push_back(&entry);
  }
  for (Entry* entry : line) {
    if (evict(*entry->route, entry->message)) remove(*entry);
  }
  advance(address);
}

void WaitingRoom::evict_all(const Evict& evict) {
  for (auto next = entries_.begin(); next != entries_.end();) {
    Entry& entry = *next++;
    if (evict(*entry.route, entry.message)) remove(entry);
  }
  advance_freed();
}

WaitingRoom::Entry* WaitingRoom::first_at(const RpcAddress& address) {
  const auto line = by_address_.find(address);
  return line == by_address_.end() ? nullptr : &line->second.front();
}

WaitingRoom::Entry* WaitingRoom::first_for(PeerId peer) {
  const auto line = by_peer_.find(peer);
  return line == by_peer_.end() ? nullptr : &line->second.front();
}

void WaitingRoom::remove(Entry& entry) {
  const Route& route = *entry.route;
  if (route.address) leave(by_address_, *route.address, entry);
  if (route.peer != PeerId{}) leave(by_peer_, route.peer, entry);
  by_call_.erase(entry.call);
  const auto bytes = bytes_.find({route.address, route.lane});
  if ((bytes->second -= entry.cost) == 0) bytes_.erase(bytes);
  if (freed_.empty() || freed_.back() != entry.route) freed_.push_back(entry.route);
  entries_.erase(entry.position);
}

void WaitingRoom::dispatch_if_first(Entry* entry) {
  if (entry == nullptr) return;
  const Route& route = *entry->route;
  if (route.address && first_at(*route.address) != entry) return;
  if (route.peer != PeerId{} && first_for(route.peer) != entry) return;
  if (dispatch_(route, entry->message)) remove(*entry);
}

void WaitingRoom::advance_freed() {
  while (!freed_.empty()) {
    const RoutePtr route = std::move(freed_.back());
    freed_.pop_back();
    if (route->address) dispatch_if_first(first_at(*route->address));
    dispatch_if_first(first_for(route->peer));
  }
}

}  // namespace rpcenv
