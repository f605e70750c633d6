#include "transport/peers/dial_queue.h"

#include <algorithm>
#include <utility>

namespace rpcenv {
namespace {

// Each search for expired sends goes through all that wait.
constexpr std::chrono::milliseconds between_expiries(50);

template <typename Lines, typename Key, typename Entry>
void leave(Lines& lines, const Key& key, Entry& entry) {
  const auto line = lines.find(key);
  line->second.erase(line->second.iterator_to(entry));
  if (line->second.empty()) lines.erase(line);
}

}  // namespace

bool DialQueue::add(const RoutePtr& route, Outgoing& message) noexcept {
  if (message.call == 0) expire_sends_at(message.deadline);
  const std::size_t cost = message.cost();
  Outbox key{route->address, route->address ? PeerId{} : route->peer, route->lane};
  if (message.kind == Outgoing::Kind::send) {
    const auto found = bytes_.find(key);
    const std::size_t used =
        (found == bytes_.end() ? 0 : found->second) + context_.dead_letter_bytes(route->peer, route->lane)->used();
    if (used > 0 && used + cost > context_.options.outbox_limit) return false;
    message.kind = Outgoing::Kind::accepted_send;
  }
  const auto outbox = bytes_.try_emplace(std::move(key)).first;
  outbox->second += cost;
  const CallId call = message.call;
  const auto position = entries_.insert(entries_.end(), {route, std::move(message), call, cost, outbox});
  position->position = position;
  if (route->address) by_address_[*route->address].push_back(*position);
  if (route->peer != PeerId{}) by_peer_[route->peer].push_back(*position);
  if (call != 0) by_call_.emplace(call, &*position);
  look_at(&*position);
  return true;
}

bool DialQueue::withdraw(CallId call) {
  const auto found = by_call_.find(call);
  if (found == by_call_.end()) return false;
  remove(*found->second);
  work();
  return true;
}

void DialQueue::advance(const RpcAddress& address) { look_at(first_at(address)); }

void DialQueue::advance(PeerId peer) { look_at(first_for(peer)); }

void DialQueue::look_at(Entry* entry) {
  if (entry != nullptr) freed_.push_back(entry->route);
  work();
}

void DialQueue::mark_evicted(const RpcAddress& address, const Select& select, const RpcError& why) {
  if (has(address)) mark_evicted_among(by_address_.at(address), select, why);
}

void DialQueue::evict_all(const Select& select, const RpcError& why) {
  mark_evicted_among(entries_, select, why);
  work();
}

void DialQueue::expire_sends_at(TimePoint time) {
  if (time < next_expiry_) wake_at_(next_expiry_ = time);
}

void DialQueue::expire_sends() {
  const TimePoint time = context_.now();
  TimePoint next = std::exchange(next_expiry_, never);
  if (next > time) return expire_sends_at(next);
  next = never;
  const auto has_expired = [&](const Route& /*route*/, const Outgoing& message) {
    if (message.call == 0 && message.deadline > time) next = std::min(next, message.deadline);
    return message.call == 0 && message.deadline <= time;
  };
  evict_all(has_expired, {ErrorCode::timeout, "there was no connection within the timeout of the send"});
  expire_sends_at(std::max(next, time + between_expiries));
}

template <typename Entries>
void DialQueue::mark_evicted_among(Entries& entries, const Select& select, const RpcError& why) {
  const auto eviction = std::make_shared<const RpcError>(why);
  for (Entry& entry : entries) {
    if (entry.eviction || !select(*entry.route, entry.message)) continue;
    entry.eviction = eviction;
    evicted_.push_back(entry);
  }
}

// Evictions come first, so no evicted request is ever dispatched.
void DialQueue::work() noexcept {
  for (std::size_t left = slice_size; has_work(); --left) {
    if (left == 0) return wake_at_(context_.now());
    if (!evicted_.empty()) {
      Entry& entry = evicted_.front();
      context_.give_up(entry.route->peer, entry.route->lane, std::move(entry.message), *entry.eviction);
      remove(entry);
      continue;
    }
    const RoutePtr route = std::move(freed_.back());
    freed_.pop_back();
    if (route->address) dispatch_if_first(first_at(*route->address));
    dispatch_if_first(first_for(route->peer));
  }
}

DialQueue::Entry* DialQueue::first_at(const RpcAddress& address) {
  const auto line = by_address_.find(address);
  return line == by_address_.end() ? nullptr : &line->second.front();
}

DialQueue::Entry* DialQueue::first_for(PeerId peer) {
  const auto line = by_peer_.find(peer);
  return line == by_peer_.end() ? nullptr : &line->second.front();
}

void DialQueue::remove(Entry& entry) {
  const Route& route = *entry.route;
  if (route.address) leave(by_address_, *route.address, entry);
  if (route.peer != PeerId{}) leave(by_peer_, route.peer, entry);
  by_call_.erase(entry.call);
  if (entry.eviction) evicted_.erase(evicted_.iterator_to(entry));
  if ((entry.outbox->second -= entry.cost) == 0) bytes_.erase(entry.outbox);
  if (freed_.empty() || freed_.back() != entry.route) freed_.push_back(entry.route);
  entries_.erase(entry.position);
}

void DialQueue::dispatch_if_first(Entry* entry) {
  if (entry == nullptr) return;
  const Route& route = *entry->route;
  if (route.address && first_at(*route.address) != entry) return;
  if (route.peer != PeerId{} && first_for(route.peer) != entry) return;
  if (dispatch_(route, entry->message)) remove(*entry);
}

}  // namespace rpcenv
