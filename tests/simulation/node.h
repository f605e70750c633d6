#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "rpcenv/calls/pending_calls.h"
#include "tests/simulation/world.h"

namespace simulation {

inline constexpr std::array<std::string_view, 2> lanes{"left", "right"};
inline constexpr Duration liveness_timeout = 3s;

/// What became of each message, by its serial number.
struct Ledger {
  enum class Fate : std::uint8_t { open, handled, dropped, withdrawn };
  struct Entry {
    PeerId sender;
    std::size_t stream;  ///< The messages of one stream keep their order.
    bool is_ask;
    Fate fate = Fate::open;
    bool is_answered = false;
  };
  std::vector<Entry> entries;
  std::size_t disconnects = 0;
};

/// One run of one env, with handlers that take their time, and the checks on what it is told.
class Node final : public TransportListener, private PeerTableOwner {
 public:
  Node(World& world, Ledger& ledger, std::optional<RpcAddress> address);

  /// Needs this object's shared pointer.
  void start(std::shared_ptr<Node> self);
  /// Ends it at once, and lets go of everything.
  void crash(bool silently);
  void begin_shutdown();
  bool has_drained() const { return has_drained_; }

  PeerTable& table() { return *table_; }
  PeerId id() const { return id_; }
  const std::optional<RpcAddress>& address() const { return address_; }
  bool is_connected_to(PeerId peer) const { return connected_.contains(peer); }

  void send(const RoutePtr& route, std::size_t stream, Outgoing::Kind kind, Duration timeout, bool wait_for_peer);
  void cancel_one();
  /// As when an endpoint stops or starts again.
  void set_registered(std::size_t lane, bool is_registered);

  /// By chance dials, handles messages and runs timers. False if there was nothing to do.
  bool step(const std::function<Node*(const RpcAddress&)>& find, bool handlers_run);
  TimePoint next_tick() const { return std::min(table_wake_, next_deadline_); }
  void check_at_rest();

  void on_arrivals(Link& link, std::span<Arrival> arrivals) override;
  void on_admitted(CallId call) override;
  void on_undelivered(std::string_view lane, Outgoing message, const RpcError& why, OutboxCharge charge) override;
  void on_connected(const Peer& peer) override;
  void on_disconnected(const Peer& peer, const RpcError& why) override;
  void on_warning(const std::string& text) override;

 private:
  struct Ask {
    std::size_t serial;
    RoutePtr route;
  };
  struct Inbox {
    std::shared_ptr<LaneBudget> budget;
    bool is_registered = true;
    std::deque<Arrival> messages;
    std::size_t backlog = 0;  // How many of those are for an endpoint that has stopped.
  };

  void dial(const RpcAddress& address) override { dials_.push_back(address); }
  void wake_at(TimePoint time) override { table_wake_ = std::min(table_wake_, time); }
  void on_drained() override { has_drained_ = true; }

  void on_request(Link& link, Arrival request);
  void check_memory(const Inbox& inbox);
  void handle(Arrival request);
  void settle(std::size_t serial, Ledger::Fate fate);
  void end(CallId call);

  World& world_;
  Ledger& ledger_;
  const PeerId id_;
  const std::optional<RpcAddress> address_;
  const std::size_t inbox_limit_;
  std::shared_ptr<TransportContext> context_;
  std::optional<PeerTable> table_;
  detail::PendingCalls<Ask> pending_;
  std::array<Inbox, lanes.size()> inboxes_;
  std::deque<RpcAddress> dials_;
  std::set<PeerId> connected_;
  std::map<std::pair<PeerId, std::size_t>, std::size_t> last_serials_;
  TimePoint table_wake_ = never;
  TimePoint next_deadline_ = never;
  bool has_drained_ = false;
};

}  // namespace simulation
