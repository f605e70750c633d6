#include "rpcenv/status/snapshot.h"

#include <algorithm>
#include <thread>
#include <unordered_map>

#include "rpcenv/env_core.h"

namespace rpcenv::detail {
namespace {

struct Asks {
  void add(const Asks& others) {
    count += others.count;
    if (others.first_began >= first_began) return;
    first_began = others.first_began;
    first_route = others.first_route;
  }

  std::size_t count = 0;
  TimePoint first_began = never;
  RoutePtr first_route = {};
};

std::unordered_map<PeerId, Asks> asks_by_peer(EnvCore& env) {
  std::unordered_map<const Route*, Asks> by_route;
  // Replies need the table's lock, so it is taken for a slice at a time, and only to gather runs along one route.
  std::vector<Asks> runs;
  const auto gather = [&](const OutgoingCall& call) {
    if (call.kind != CallKind::ask) return;
    if (runs.empty() || runs.back().first_route != call.route) runs.push_back({0, never, call.route});
    ++runs.back().count;
    runs.back().first_began = std::min(runs.back().first_began, call.began);
  };
  std::size_t cursor = 0;
  for (bool has_more = true; has_more; runs.clear()) {
    has_more = env.mailroom().pending.visit_some(cursor, slice_size, gather);
    for (const Asks& run : runs) by_route[run.first_route.get()].add(run);
    if (has_more) std::this_thread::yield();
  }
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
                     .oldest_ask_endpoint = asks.count == 0 ? "" : asks.first_route->lane});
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
