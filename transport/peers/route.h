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

/// Rises whenever messages for one address, or for one peer id, may have to go elsewhere or to wait.
using Epoch = std::atomic<std::uint64_t>;

/// Where a ref's messages go: by `peer` while that is connected, and otherwise to whoever is at `address`.
/// It remembers the last link, so that a send takes no lock that the whole env shares.
class Route {
 public:
  /// Those of its address, its peer, and the peer of its link. Any may be null.
  using Epochs = std::array<std::shared_ptr<const Epoch>, 3>;

  Route(std::string lane_name, PeerId peer_id, std::optional<RpcAddress> to_dial)
      : lane(std::move(lane_name)), peer(peer_id), address(std::move(to_dial)) {}

  const std::string lane;
  const PeerId peer;  ///< 0 if not known.
  const std::optional<RpcAddress> address;
  /// When a dial for this route found this env itself at `address`. The peer table's mutex guards it.
  mutable std::optional<TimePoint> found_self_at;

  /// Null once any of its epochs has risen.
  std::shared_ptr<Link> remembered() const {
    const std::lock_guard lock(mutex_);
    return sum_of_epochs() == sum_ ? link_ : nullptr;
  }

  /// While the epochs cannot rise.
  void remember(std::shared_ptr<Link> link, Epochs epochs) const {
    const std::lock_guard lock(mutex_);
    link_.swap(link);
    epochs_.swap(epochs);
    sum_ = sum_of_epochs();
  }

 private:
  std::uint64_t sum_of_epochs() const {
    std::uint64_t sum = 0;
    for (const auto& epoch : epochs_) sum += epoch ? epoch->load() : 0;
    return sum;
  }

  mutable std::mutex mutex_;
  mutable std::shared_ptr<Link> link_;
  mutable Epochs epochs_;
  mutable std::uint64_t sum_ = 0;
};

using RoutePtr = std::shared_ptr<const Route>;

}  // namespace rpcenv
