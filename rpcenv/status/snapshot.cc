#include "rpcenv/status/snapshot.h"

#include <algorithm>
#include <unordered_map>

#include "rpcenv/env_core.h"

namespace rpcenv::detail {
namespace {

struct Asks {
  void add(const Asks& others) {
    count += others.count;
    if (others.first_began >= first_began) return;
    first_began = others.first_began;
    first_endpoint = others.first_endpoint;
  }

  std::size_t count = 0;
  TimePoint first_began = never;
  std::string first_endpoint = {};
};

std::unordered_map<PeerId, Asks> asks_by_peer(EnvCore& env) {
  std::unordered_map<RoutePtr, Asks> by_route;
  env.mailroom().pending.for_each([&](const PendingCall& call) {
    if (call.kind == CallKind::ask) by_route[call.route].add({1, call.began, call.route->lane});
  });
  std::unordered_map<PeerId, Asks> by_peer;
  for (const auto& [route, asks] : by_route) {
    if (const auto peer = env.peers().peer_of(*route)) by_peer[peer->id].add(asks);
  }
  return by_peer;
}

std::vector<PeerStats> peer_stats(EnvCore& env) {
  std::unordered_map<PeerId, Asks> all_asks = asks_by_peer(env);
  std::vector<PeerStats> peers;
  for (const auto& session : env.peers().open_sessions()) {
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
                     .oldest_ask_age = asks.count == 0 ? Duration::zero() : now() - asks.first_began,
                     .oldest_ask_endpoint = asks.first_endpoint});
  }
  std::ranges::sort(peers, {}, [](const PeerStats& one) { return std::tie(one.peer.name(), one.peer.id); });
  return peers;
}

}  // namespace

EnvStats take_snapshot(EnvCore& env) {
  const Mailroom& mailroom = env.mailroom();
  return {.self = env.peers().self(),
          .uptime = now() - env.started(),
          .shared_threads = mailroom.dispatcher.shared_loop()->thread_count(),
          .io_threads = static_cast<std::size_t>(env.conf().io_threads.value_or(0)),
          .bytes_sent = env.transport_context().bytes_sent,
          .bytes_received = env.transport_context().bytes_received,
          .pending_asks = mailroom.pending.size(),
          .late_replies = mailroom.late_replies,
          .dead_letters = mailroom.dead_letters.counts().snapshot(),
          .failed_asks = mailroom.failed_asks.snapshot(),
          .endpoints = env.endpoints().stats(),
          .peers = peer_stats(env)};
}

}  // namespace rpcenv::detail
