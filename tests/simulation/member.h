#pragma once

#include <array>
#include <memory>
#include <set>

#include "tests/simulation/ledger.h"

namespace simulation {

inline constexpr std::array<std::string_view, 2> lanes{"left", "right"};

/// The host that an env's name stands for.
std::size_t host_of(const rpcenv::Peer& peer);

/// Checks the promises that every endpoint gets: its life, its events, and one handler at a time.
class CheckedEndpoint : public rpcenv::ThreadSafeRpcEndpoint {
 public:
  CheckedEndpoint(rpcenv::RpcEnv& env, std::shared_ptr<Ledger> ledger)
      : ThreadSafeRpcEndpoint(env), ledger_(std::move(ledger)) {}

  bool is_connected_to(rpcenv::PeerId peer) const { return connected_.contains(peer) && connected_.at(peer); }
  /// How many connections it has been told of.
  std::size_t connects() const { return connects_; }
  bool has_stopped() const { return phase_ == Phase::stopped; }

  void on_start() override { phase_ = Phase::waiting; }
  void on_stop() override;
  void on_error(const std::exception_ptr& /*error*/) override {}
  void on_connected(const rpcenv::Peer& peer) override;
  void on_disconnected(const rpcenv::Peer& peer, const RpcError& why) override;

 protected:
  /// Checks `message`, blocks for as long as its entry says, and returns its serial number.
  std::size_t handle(const rpcenv::Message<rpcenv::Bytes>& message, const rpcenv::Peer& sender);

  const std::shared_ptr<Ledger> ledger_;

 private:
  enum class Phase : std::uint8_t { made, waiting, handling, stopped };

  Phase phase_ = Phase::made;
  std::map<rpcenv::PeerId, bool> connected_;
  std::size_t connects_ = 0;
  std::map<std::pair<rpcenv::PeerId, bool>, std::size_t> last_serials_;
};

/// Does with each message what its entry says.
class Service final : public CheckedEndpoint {
 public:
  Service(rpcenv::RpcEnv& env, std::shared_ptr<Ledger> ledger);

 private:
  using Call = rpcenv::RpcCallContext<rpcenv::Bytes>;

  void answer(std::size_t serial, const Call& call);
  boost::asio::awaitable<void> reply_after_a_while(std::size_t serial, Call call);
};

/// Makes all of one env's calls, and watches services.
class Client final : public CheckedEndpoint {
 public:
  Client(rpcenv::RpcEnv& env, std::shared_ptr<Ledger> ledger);

  /// These do their work in its inbox.
  void call(const rpcenv::RpcEndpointRef& ref, const Entry& entry);
  /// Sends until it is refused, which must be before `most_bytes`.
  void flood(const rpcenv::RpcEndpointRef& ref, const Entry& entry, std::size_t most_bytes);
  /// Cancels the oldest call that is undecided.
  void cancel_one();

  void on_disconnected(const rpcenv::Peer& peer, const RpcError& why) override;

 private:
  bool start(const rpcenv::RpcEndpointRef& ref, const Entry& entry);

  std::map<std::size_t, std::shared_ptr<boost::asio::cancellation_signal>> undecided_;
};

/// A ref of `env` to the endpoint `name` of `peer`, that dials `address` if it is not connected.
rpcenv::RpcEndpointRef make_ref(rpcenv::RpcEnv& env, std::string_view name, rpcenv::PeerId peer,
                                const std::optional<rpcenv::RpcAddress>& address);

}  // namespace simulation
