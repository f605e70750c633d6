#include <ostream>

#include <boost/describe/enum_to_string.hpp>

#include <rpcenv/peer.h>

#include "serialization/base/text.h"

namespace rpcenv {

Peer::Peer() {
  // Never destroyed, since an env in a global may need it after other statics have gone.
  static const auto* const none = new detail::PeerFacts;
  facts_ = {std::shared_ptr<void>(), none};
}

Peer::Peer(PeerId peer_id, detail::PeerFacts facts)
    : id(peer_id), facts_(std::make_shared<const detail::PeerFacts>(std::move(facts))) {}

std::string to_string(PeerId id) { return hexadecimal(static_cast<std::uint64_t>(id)); }

std::string to_string(const Peer& peer) {
  const auto& where = peer.address() ? peer.address() : peer.socket_address();
  return where ? fmt::format("{} at {}", quote(peer.name()), where->host_port()) : quote(peer.name());
}

std::string_view to_string(Security security) noexcept { return boost::describe::enum_to_string(security, "none"); }

std::ostream& operator<<(std::ostream& out, PeerId id) { return out << to_string(id); }
std::ostream& operator<<(std::ostream& out, const Peer& peer) { return out << to_string(peer); }

}  // namespace rpcenv
