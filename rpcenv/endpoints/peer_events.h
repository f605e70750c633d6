#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <mutex>

#include <rpcenv/peer.h>
#include <rpcenv/rpc_error.h>

namespace rpcenv::detail {

class HostedEndpoint;

/// Puts the connects and disconnects of peers into one endpoint's inbox, and bounds them while it is blocked.
///
/// Past `limit` queued events a connect is kept here instead. It is queued when that peer sends the endpoint something,
/// or when the inbox has room again. If the peer disconnects first, the endpoint hears of neither.
/// Any thread may call it.
class PeerEvents {
 public:
  static constexpr std::size_t limit = 4096;

  explicit PeerEvents(HostedEndpoint& endpoint) : endpoint_(endpoint) {}

  void on_connected(const Peer& peer);
  void on_disconnected(const Peer& peer, const RpcError& why);
  /// Before a request or a reply from `peer` is put in the inbox.
  void before_message_from(const Peer& peer) {
    if (has_deferred_.load()) queue_deferred(peer.id);
  }
  void queue_all_deferred();

 private:
  void queue_deferred(PeerId peer);
  void queue_connect(const Peer& peer);
  template <typename Event>
  void queue(const char* name, const Peer& peer, Event event);

  HostedEndpoint& endpoint_;
  std::atomic<std::size_t> queued_ = 0;
  std::atomic<bool> has_deferred_ = false;
  std::mutex mutex_;
  std::map<PeerId, Peer> deferred_;
};

}  // namespace rpcenv::detail
