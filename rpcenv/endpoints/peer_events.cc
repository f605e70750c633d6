#include "rpcenv/endpoints/peer_events.h"

#include "rpcenv/calls/endpoint_state.h"
#include "rpcenv/endpoints/hosted_endpoint.h"

namespace rpcenv::detail {

void PeerEvents::on_connected(const Peer& peer) {
  const std::lock_guard lock(mutex_);
  // Set first, so that an event that runs meanwhile either sees it, or is seen in the count.
  has_deferred_ = true;
  queued_ < limit ? queue_connect(peer) : void(deferred_.emplace(peer.id, peer));
  has_deferred_ = !deferred_.empty();
}

void PeerEvents::on_disconnected(const Peer& peer, const RpcError& why) {
  const std::lock_guard lock(mutex_);
  if (deferred_.erase(peer.id) > 0) return;
  if (why.code() == ErrorCode::peer_lost) {
    queue("on_network_error", peer, [peer, why](RpcEndpoint& endpoint) { endpoint.on_network_error(peer, why); });
  }
  queue("on_disconnected", peer, [peer, why](RpcEndpoint& endpoint) { endpoint.on_disconnected(peer, why); });
}

void PeerEvents::queue_deferred(PeerId peer) {
  const std::lock_guard lock(mutex_);
  if (const auto deferred = deferred_.extract(peer)) queue_connect(deferred.mapped());
}

void PeerEvents::queue_all_deferred() {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, peer] : std::exchange(deferred_, {})) queue_connect(peer);
  has_deferred_ = false;
}

void PeerEvents::queue_connect(const Peer& peer) {
  queue("on_connected", peer, [peer](RpcEndpoint& endpoint) { endpoint.on_connected(peer); });
}

template <typename Event>
void PeerEvents::queue(const char* name, const Peer& peer, Event event) {
  const auto tell = [this, event] {
    if (--queued_ <= limit / 2 && has_deferred_) queue_all_deferred();
    if (RpcEndpoint* started = endpoint_.if_started()) event(*started);
  };
  MessageQueue one;
  one.push(make_callback(&endpoint_, tell, name, peer.id));
  ++queued_;
  std::ignore = endpoint_.inbox().post(one);
}

}  // namespace rpcenv::detail
