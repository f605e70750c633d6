#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>

#include <boost/describe/enum.hpp>

#include <rpcenv/rpc_address.h>

namespace rpcenv {

/// Names one env for as long as it lives. It is random, so a restarted process has a new one. It is not a credential.
enum class PeerId : std::uint64_t {};

/// How a peer's connection is protected.
enum class Security : std::uint8_t { none, secret, certificates };
/// \cond
BOOST_DESCRIBE_ENUM(Security, none, secret, certificates)
/// \endcond

namespace detail {
struct PeerFacts {
  std::string name = {};
  std::string release = {};
  std::optional<RpcAddress> address = {};
  std::optional<RpcAddress> socket_address = {};
  Security security = Security::none;
  std::string subject = {};
};
}  // namespace detail

/// Another env, or this one when a message is local. Immutable and cheap to copy. Peers are equal when their ids are.
class Peer {
 public:
  /// No peer: the id is 0 and the rest is empty.
  Peer();
  /// For the library.
  Peer(PeerId peer_id, detail::PeerFacts facts);

  PeerId id{};  ///< What tells it from all other envs.

  /// Its `RpcConf::name`, as it reports it.
  const std::string& name() const noexcept { return facts_->name; }
  /// Its version of rpcenv, as it reports it.
  const std::string& version() const noexcept { return facts_->release; }
  /// The address that it advertises. Absent in client mode.
  const std::optional<RpcAddress>& address() const noexcept { return facts_->address; }
  /// The far end of its connection. Absent for this env.
  const std::optional<RpcAddress>& socket_address() const noexcept { return facts_->socket_address; }
  /// How its connection is protected.
  Security security() const noexcept { return facts_->security; }
  /// The verified subject of its certificate, such as "CN=executor-7". Empty if it showed none.
  const std::string& subject() const noexcept { return facts_->subject; }

  friend bool operator==(const Peer& a, const Peer& b) noexcept { return a.id == b.id; }

 private:
  std::shared_ptr<const detail::PeerFacts> facts_;
};

/// Sixteen hexadecimal digits.
std::string to_string(PeerId id);
/// Its name and address, such as "'driver' at 10.0.0.7:7077".
std::string to_string(const Peer& peer);
/// The enumerator's name.
std::string_view to_string(Security security) noexcept;
/// Prints `to_string(id)`.
std::ostream& operator<<(std::ostream& out, PeerId id);
/// Prints `to_string(peer)`.
std::ostream& operator<<(std::ostream& out, const Peer& peer);

}  // namespace rpcenv
