#include "rpcenv/verifier/snapshot.h"

#include <algorithm>
#include <unordered_map>

#include "rpcenv/calls/call.h"
#include "rpcenv/calls/caller.h"
#include "rpcenv/endpoints/dead_letters.h"
#include "rpcenv/endpoints/endpoint_table.h"
#include "rpcenv/stats/disconnect_log.h"

namespace rpcenv::detail {
namespace {

struct Asks {
  void add(const Asks& others) {
    count += others.count;
    // Names break a tie, since the routes come in the order of their addresses in memory.
    if (oldest && std::tie(others.began, others.oldest->lane) >= std::tie(began, oldest->lane)) return;
    began = others.began;
    oldest = others.oldest;
  }

  std::size_t count = 0;
  TimePoint began = never;
  RoutePtr oldest = {};
};

struct PendingAsks {
  std::size_t total = 0;  // Look-ups, and sends that wait for room, count too.
  std::unordered_map<PeerId, Asks> by_peer;
};

PendingAsks find_pending_asks(const Caller& caller) {
  PendingAsks pending;
  std::unordered_map<const Route*, Asks> by_route;
  caller.for_each([&](const Operation& operation) {
    if (typeid(operation) != typeid(Call)) return;
    ++pending.total;
    const Request& request = static_cast<const Call&>(operation).request();
    if (request.kind == Request::Kind::ask) by_route[request.ref.get()].add({1, *request.began, request.ref});
  });
  for (const auto& [route, asks] : by_route) {
    if (const auto peer = caller.peers().peer_of(*route)) pending.by_peer[peer->id].add(asks);
  }
  return pending;
}

std::vector<PeerStats> peer_stats(const Caller& caller, std::unordered_map<PeerId, Asks> all_asks) {
  std::vector<PeerStats> peers;
  for (const auto& session : caller.peers().open_sessions()) {
    const Outbox::Load load = session->load();
    const Asks& asks = all_asks[session->peer().id];
    peers.push_back({.peer = session->peer(),
                     .round_trip = session->round_trip(),
                     .bytes_sent = load.bytes_taken,
                     .bytes_received = session->bytes_received(),
                     .outbox_bytes = load.queued_bytes,
                     .unsent_reply_bytes = load.unsent_reply_bytes,
                     .endpoints_short_of_credit = load.lanes_short_of_credit,
                     .credit_wait = load.credit_wait,
                     .pending_asks = asks.count,
                     .awaited_replies = load.awaited_replies,
                     .oldest_ask_age = asks.count == 0 ? Duration::zero() : caller.now() - asks.began,
                     .oldest_ask_endpoint = asks.count == 0 ? "" : asks.oldest->lane,
                     .last_heard = session->silence(),
                     .has_missed_ping = session->has_missed_ping()});
  }
  std::ranges::sort(peers, {}, [](const PeerStats& one) { return std::tie(one.peer.name(), one.peer.id); });
  return peers;
}

}  // namespace

EnvStats take_snapshot(const StatsSources& env) {
  const Caller& caller = env.caller;
  PendingAsks pending = find_pending_asks(caller);
  return {.self = caller.peers().self(),
          .uptime = caller.now() - env.started,
          .shared_threads = static_cast<std::size_t>(*caller.conf().dispatcher_threads),
          .io_threads = static_cast<std::size_t>(*caller.conf().io_threads),
          .bytes_sent = env.transport.bytes_sent,
          .bytes_received = env.transport.bytes_received,
          .pending_asks = pending.total,
          .late_replies = caller.late_replies,
          .dead_letters = env.dead_letters.counts().snapshot(),
          .failed_asks = caller.failed_calls.snapshot(),
          .endpoints = env.endpoints.stats(),
          .peers = peer_stats(caller, std::move(pending.by_peer)),
          .disconnects = env.disconnects.counts.snapshot(),
          .last_disconnects = env.disconnects.latest(caller.now()),
          .refused_handshakes = env.transport.refused_handshakes};
}

}  // namespace rpcenv::detail
