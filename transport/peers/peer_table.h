#pragma once

#include <atomic>
#include <concepts>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "dispatcher/runtime/progress.h"
#include "serialization/base/mutex.h"
#include "transport/peers/dial_queue.h"
#include "transport/peers/dial_schedule.h"
#include "transport/peers/local_link.h"
#include "transport/peers/route.h"
#include "transport/session/session.h"

namespace rpcenv {

/// Keeps one connection to each peer, and finds the link for each request. It owns no socket, thread or timer.
/// Any thread may call it. `mutex_` guards the members, and comes before the locks of every link.
class PeerTable final : public SessionOwner {
 public:
  struct Withdrawal {
    Stage stage;
    std::string detail;  ///< Why the last dial failed or, once there is a link, its peer.
  };

  PeerTable(std::shared_ptr<TransportContext> context, PeerTableOwner& owner);

  const Peer& self() const { return self_; }

  /// Takes `message`, unless it is a plain send and its lane is full. One that cannot be delivered goes to the
  /// listener. Throws `too_large`. A pointer to a subclass is converted only if it must be kept.
  template <std::convertible_to<RoutePtr> Pointer>
  bool send(const Pointer& route, Outgoing message, Flush flush) {
    const Offer offer = offer_to_remembered(*route, message, flush);
    return offer == Offer::closed ? find_link_and_send(route, std::move(message)) : offer == Offer::taken;
  }
  /// Gives `message` to the listener, since this env is shutting down. False if it is a plain send, and as many dead
  /// letters wait as fill its outbox.
  bool refuse(const Route& route, Outgoing message);
  Withdrawal withdraw(const Route& route, CallId call);

  /// False, and nothing happens, unless the request still waits for a connection.
  bool withdraw_unconnected(CallId call);
  /// The link that `route` leads to at present, or null. Its peer may be shutting down.
  std::shared_ptr<Link> link_of(const Route& route);
  /// The peer that new requests along `route` would reach, if that is known.
  std::optional<Peer> peer_of(const Route& route);
  void disconnect(PeerId peer, const std::string& reason) noexcept;
  std::vector<std::shared_ptr<Session>> open_sessions() const;
  /// Calls `step` with the peers that are connected, under the lock, so that none connects or disconnects meanwhile.
  void with_connected_peers(const std::function<void(const std::vector<Peer>&)>& step) const;

  /// Whether any request waits for a connection, or to be written.
  bool has_unwritten_requests() const;

  /// Tells each peer, now and as it connects, that this env is shutting down.
  void say_leaving();
  /// Of the requests that may still reach this env: those of peers that have not answered `say_leaving`, and its own.
  Progress arrivals();
  /// Of `drain`.
  Progress flushed();
  /// Takes no more requests or peers, and closes each connection once all for it is written.
  void drain();
  /// Closes every connection now.
  void abort(const RpcError& why);

  /// From the network. The channel begins by flushing the session that it gets.
  std::shared_ptr<Session> attach(std::weak_ptr<Channel> channel, std::optional<RpcAddress> dialled,
                                  std::optional<RpcAddress> socket_address);
  void on_dial_progress(const RpcAddress& address, Stage stage);
  void on_dial_failed(const RpcAddress& address, const RpcError& why);
  void tick();
  /// Frees a descriptor by closing the oldest connection that has not said who it is. False if there is none.
  bool evict_oldest_handshake();

  void on_hello(Session& session, Peer peer) override;
  void on_join(Session& session, const frames::Join& join) override;
  void on_use(Session& session) override;
  void on_duplicate(Session& session) override;
  void on_leaving(Session& session) override;
  void end(Session& session, const std::optional<frames::Close>& close_frame, const RpcError& why) override;
  void on_closed(Session& session, UnfinishedCalls unwritten) override;

 private:
  // Routes to a peer keep this. While any does, the peer's id stays bound to its certificate.
  struct PeerEpoch : Epoch {
    std::string subject;
  };
  struct Entry {
    Session* open = nullptr;
    std::uint64_t number = 0;           // Of the Join that opened it.
    std::list<Session*> joining;        // In their handshake. If our id is the higher, the first has been sent a Join.
    std::vector<RpcAddress> addresses;  // Where we have dialled it.
    std::shared_ptr<PeerEpoch> epoch;
  };

  enum class Phase : std::uint8_t { running, draining, aborted };
  enum class Blame : std::uint8_t { none, dial };

  static RpcError env_stopped() { return {ErrorCode::env_stopped, "this env has shut down"}; }

  Offer offer_to_remembered(const Route& route, Outgoing& message, Flush flush);
  bool find_link_and_send(const RoutePtr& route, Outgoing message);
  std::shared_ptr<Link> find_link(const Route& route);
  std::shared_ptr<Link> find_any_link(const Route& route);  // Even if the route is pinned to another peer.
  Session* open_session(PeerId peer) const;
  Session* leaving_session(const Route& route) const;
  std::vector<std::shared_ptr<Session>> all_sessions() const;
  PeerId peer_at(const RpcAddress& address) const;
  void remember(const Route& route, const std::shared_ptr<Link>& link);
  void forget_routes(const RpcAddress& address);
  void forget_routes(PeerId peer);
  bool dispatch(const Route& route, Outgoing& message);
  void fail_dial(const RpcAddress& address, const RpcError& why);
  void send_join(Entry& entry);
  bool refuse_impostor(Session& session, const Peer& peer);
  void send_disconnect_notice(Session& session);
  void open(Session& session, std::uint64_t number);
  void end_session(Session& session, const std::optional<frames::Close>& close_frame, const RpcError& why,
                   Blame blame = Blame::dial);
  void leave_entry(Session& session, const RpcError& why);
  void advance_waiting(PeerId peer);
  void report(UnfinishedCalls unfinished);
  void continue_drain();

  const std::shared_ptr<TransportContext> context_;
  PeerTableOwner& owner_;
  const Peer self_;
  WeakRegistry<std::string, LocalLink> local_links_;

  mutable Mutex mutex_;
  std::atomic<Phase> phase_ = Phase::running;
  bool is_leaving_ = false;
  WeakRegistry<RpcAddress, Epoch> address_epochs_;
  WeakRegistry<PeerId, PeerEpoch> peer_epochs_;
  std::atomic<std::uint64_t> last_session_ = 0;
  std::map<std::uint64_t, std::shared_ptr<Session>> sessions_;  // By number, until their sockets close.
  std::map<std::uint64_t, Session*> undrained_;                 // Not yet told to drain, or to end.
  std::list<Session*> handshaking_;                             // Accepted and not yet open, oldest first.
  std::unordered_map<PeerId, Entry> peers_;
  std::unordered_map<RpcAddress, PeerId> dialled_;
  std::unordered_set<PeerId> lost_;
  std::unordered_map<PeerId, std::string> disconnected_;  // By this env, with the reason, and not connected since.
  std::uint64_t last_join_ = 0;
  const std::shared_ptr<Budget> peer_limit_ = std::make_shared<Budget>(context_->options.max_peers);
  DialSchedule dials_;
  DialQueue waiting_;
  std::list<UnfinishedCalls> unfinished_;  // Those that need more than one slice to report.
};

}  // namespace rpcenv
