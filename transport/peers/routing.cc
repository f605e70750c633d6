// How a `PeerTable` finds the link for each request, or lets it wait for one.
#include <thread>
#include <utility>

#include "transport/peers/peer_table.h"

namespace rpcenv {
namespace {

// A balancer or DNS may point an address elsewhere, so a route that led to this env dials again after this long.
constexpr std::chrono::seconds self_memory(1);

RpcError peer_is_leaving() { return {ErrorCode::peer_stopped, "its env is shutting down"}; }

}  // namespace

Offer PeerTable::offer_to_remembered(const Route& route, Outgoing& message, Flush flush) {
  const std::size_t limit = context_->options.max_message_size;
  if (message.body->size() > limit) throw too_large("message", message.body->size(), limit, "this env");
  if (phase_ != Phase::running) return Offer::closed;
  const auto link = route.remembered();
  return link ? link->offer(route.lane, message, flush) : Offer::closed;
}

bool PeerTable::find_link_and_send(const RoutePtr& route, Outgoing message) {
  message.now = {};
  std::unique_lock lock(mutex_);
  // This message must not overtake those that are leaving the dial queue.
  while (waiting_.has_work()) {
    waiting_.work();
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
  }
  if (phase_ != Phase::running) return refuse(*route, std::move(message));
  if (route->found_self_at && context_->now() - *route->found_self_at > self_memory) route->found_self_at.reset();
  const auto link = find_link(*route);
  if (!link || waiting_.has(route->peer) || waiting_.has(link->peer().id) ||
      (route->address && waiting_.has(*route->address))) {
    if (route->address) forget_routes(*route->address);
    forget_routes(route->peer);
    return waiting_.add(route, message);
  }
  if (!route->found_self_at) remember(*route, link);
  return link->offer(route->lane, message, Flush::posted) == Offer::taken;
}

bool PeerTable::refuse(const Route& route, Outgoing message) {
  const std::size_t dead_bytes = context_->dead_letter_bytes(route.peer, route.lane)->used();
  if (message.kind == Outgoing::Kind::send && dead_bytes >= context_->options.outbox_limit) return false;
  context_->give_up(route.peer, route.lane, std::move(message), env_stopped());
  return true;
}

void PeerTable::remember(const Route& route, const std::shared_ptr<Link>& link) {
  const auto epoch_of = [this](PeerId peer) {
    return peer == PeerId{} ? nullptr : std::shared_ptr<Epoch>(peer_epochs_.find_or_make(peer));
  };
  route.remember(link, link->peer() == self_,
                 {route.address ? address_epochs_.find_or_make(*route.address) : nullptr, epoch_of(route.peer),
                  link->peer().id == route.peer ? nullptr : epoch_of(link->peer().id)});
}

void PeerTable::forget_routes(const RpcAddress& address) {
  if (const auto epoch = address_epochs_.find(address)) ++*epoch;
}

void PeerTable::forget_routes(PeerId peer) {
  if (const auto epoch = peer_epochs_.find(peer)) ++*epoch;
}

PeerTable::Withdrawal PeerTable::withdraw(const Route& route, CallId call) {
  const std::lock_guard lock(mutex_);
  if (waiting_.withdraw(call)) {
    auto [stage, failure] = route.address ? dials_.progress(*route.address) : DialSchedule::Progress();
    continue_drain();
    return {stage, std::move(failure)};
  }
  Session* const leaving = leaving_session(route);
  const auto link = leaving != nullptr && leaving->awaits_reply(call) ? leaving->shared_from_this() : find_link(route);
  if (!link) return {Stage::reply, {}};
  return {link->withdraw(route.lane, call), to_string(link->peer())};
}

bool PeerTable::withdraw_unconnected(CallId call) {
  const std::lock_guard lock(mutex_);
  const bool was_waiting = waiting_.withdraw(call);
  continue_drain();
  return was_waiting;
}

std::optional<Peer> PeerTable::peer_of(const Route& route) {
  const std::lock_guard lock(mutex_);
  const auto link = find_link(route);
  return link ? std::optional(link->peer()) : std::nullopt;
}

std::shared_ptr<Link> PeerTable::link_of(const Route& route) {
  const std::lock_guard lock(mutex_);
  Session* const leaving = leaving_session(route);
  return leaving != nullptr ? leaving->shared_from_this() : find_link(route);
}

// A peer that is leaving is passed over, so new requests reach whoever has its address next.
std::shared_ptr<Link> PeerTable::find_any_link(const Route& route) {
  const auto link_to = [&](PeerId peer) -> std::shared_ptr<Link> {
    if (peer == self_.id) return local_links_.find_or_make(route.lane, context_, self_, route.lane);
    Session* session = open_session(peer);
    return session == nullptr || session->is_peer_leaving() ? nullptr : session->shared_from_this();
  };
  if (auto link = link_to(route.peer)) return link;
  if (route.found_self_at) return link_to(self_.id);
  return route.address ? link_to(peer_at(*route.address)) : nullptr;
}

std::shared_ptr<Link> PeerTable::find_link(const Route& route) {
  auto link = find_any_link(route);
  return link && route.is_pinned && link->peer().id != route.peer ? nullptr : link;
}

PeerId PeerTable::peer_at(const RpcAddress& address) const {
  const auto found = dialled_.find(address);
  return found == dialled_.end() ? PeerId{} : found->second;
}

Session* PeerTable::open_session(PeerId peer) const {
  const auto found = peers_.find(peer);
  return found == peers_.end() ? nullptr : found->second.open;
}

// The session that `route` would lead to if its peer were not leaving, or null.
Session* PeerTable::leaving_session(const Route& route) const {
  Session* session = open_session(route.peer);
  if (session == nullptr && route.address) session = open_session(peer_at(*route.address));
  return session != nullptr && session->is_peer_leaving() ? session : nullptr;
}

bool PeerTable::dispatch(const Route& route, Outgoing& message) {
  const auto give_up = [&](const RpcError& why) {
    context_->give_up(route.peer, route.lane, std::move(message), why);
    return true;
  };
  const auto link = find_link(route);
  if (!link && route.is_pinned && find_any_link(route))
    return give_up({ErrorCode::peer_lost, "the env that the ref is pinned to has gone, and another has its address"});
  if (!link && route.address) {
    dials_.dial(*route.address);
    return false;
  }
  if (!link) {
    if (message.wait_for_peer) return false;
    if (leaving_session(route) != nullptr) return give_up(peer_is_leaving());
    if (route.is_on_foreign_loopback) {
      return give_up({ErrorCode::unreachable,
                      "its env is not connected, and advertises a loopback address on another machine; set "
                      "spark.driver.host there"});
    }
    return give_up({ErrorCode::unreachable, "its env is in client mode, so it has no address, and is not connected"});
  }
  try {
    if (link->offer(route.lane, message, Flush::posted) == Offer::taken) return true;
    if (!route.address) return give_up(env_stopped());
    // A shutdown has closed this connection, before a dial showed that the address leads to the same peer.
    dials_.dial(*route.address);
    return false;
  } catch (const RpcError& error) {
    return give_up(error);
  }
}

void PeerTable::fail_dial(const RpcAddress& address, const RpcError& why) {
  dials_.failed(address, why.what());
  const Route* last = nullptr;
  bool has_link = false;
  const auto is_hopeless = [&](const Route& route, const Outgoing& message) {
    if (message.wait_for_peer && why.code() != ErrorCode::refused) return false;
    if (std::exchange(last, &route) != &route) has_link = find_link(route) != nullptr;
    return !has_link;
  };
  const auto has_left = [&](const Route& route, const Outgoing& message) {
    return leaving_session(route) != nullptr && is_hopeless(route, message);
  };
  waiting_.mark_evicted(address, has_left, peer_is_leaving());
  waiting_.mark_evicted(address, is_hopeless, why);
  waiting_.advance(address);
}

}  // namespace rpcenv
