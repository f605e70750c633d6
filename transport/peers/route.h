#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "transport/link.h"

namespace rpcenv {

/// Rises whenever the link for one address or one peer id may have changed.
using Epoch = std::atomic<std::uint64_t>;

/// Where a ref's messages go: by `peer` while that is connected, and otherwise to whoever is at `address`.
/// It remembers the last link, so that a send takes no lock that the whole env shares.
class Route {
 public:
  /// Those of its address, its peer, and the peer of its link. Any may be null.
  using Epochs = std::array<std::shared_ptr<const Epoch>, 3>;

  Route(std::string lane_name, PeerId peer_id, std::optional<RpcAddress> to_dial, bool is_foreign = false,
        bool pinned = false)
      : lane(std::move(lane_name)),
        peer(peer_id),
        address(std::move(to_dial)),
        is_on_foreign_loopback(is_foreign),
        is_pinned(pinned) {}

  const std::string lane;
  const PeerId peer;  ///< 0 if not known.
  const std::optional<RpcAddress> address;
  /// Whether it has no address because its env advertises loopback on another machine, and is not in client mode.
  const bool is_on_foreign_loopback;
  /// Whether only `peer` will do, whoever else is at `address`.
  const bool is_pinned;
  /// When a dial for this route found this env itself at `address`. The peer table's mutex guards it.
  mutable std::optional<TimePoint> found_self_at;

  /// Null once that link has gone, or any of the epochs has risen.
  std::shared_ptr<Link> remembered() const {
    const std::lock_guard lock(mutex_);
    return sum_of_epochs() == sum_ ? link_.lock() : nullptr;
  }

  /// While the epochs cannot rise. A link to this env itself is owned by its routes, and a session is not.
  void remember(const std::shared_ptr<Link>& link, bool is_local, Epochs epochs) const {
    std::shared_ptr<Link> owned = is_local ? link : nullptr;
    const std::lock_guard lock(mutex_);
    link_ = link;
    local_link_.swap(owned);
    epochs_.swap(epochs);
    sum_ = sum_of_epochs();
  }

 private:
  std::uint64_t sum_of_epochs() const {
    std::uint64_t total = 0;
    for (const auto& epoch : epochs_) total += epoch ? epoch->load() : 0;
    return total;
  }

  mutable std::mutex mutex_;
  mutable std::weak_ptr<Link> link_;
  mutable std::shared_ptr<Link> local_link_;
  mutable Epochs epochs_;
  mutable std::uint64_t sum_ = 0;
};

using RoutePtr = std::shared_ptr<const Route>;

}  // namespace rpcenv
