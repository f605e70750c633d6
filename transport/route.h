#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "transport/link.h"

namespace rpcenv {

/// Where a ref's messages go: by `peer` while that is connected, and otherwise to whoever is at `address`.
/// It remembers the last link, so that a send takes no lock that the whole env shares.
class Route {
 public:
  Route(std::string lane_name, PeerId peer_id, std::optional<RpcAddress> to_dial)
      : lane(std::move(lane_name)), peer(peer_id), address(std::move(to_dial)) {}

  const std::string lane;
  const PeerId peer;  ///< 0 if not known.
  const std::optional<RpcAddress> address;

  /// Null unless it was remembered in this `epoch` of the peer table.
  std::shared_ptr<Link> remembered(std::uint64_t epoch) const {
    const std::lock_guard lock(mutex_);
    return epoch == epoch_ ? link_ : nullptr;
  }

  void remember(std::shared_ptr<Link> link, std::uint64_t epoch) const {
    const std::lock_guard lock(mutex_);
    link_.swap(link);
    epoch_ = epoch;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::shared_ptr<Link> link_;
  mutable std::uint64_t epoch_ = 0;
};

using RoutePtr = std::shared_ptr<const Route>;

}  // namespace rpcenv
