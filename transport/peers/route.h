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

  Route(std::string lane_name, PeerId peer_id, std::optional<RpcAddress> to_dial, bool is_foreign = false)
      : lane(std::move(lane_name)), peer(peer_id), address(std::move(to_dial)), is_on_foreign_loopback(is_foreign) {}

  const std::string lane;
  const PeerId peer;  ///< 0 if not known.
  const std::optional<RpcAddress> address;
  /// Whether it has no address because its env advertises loopback on another machine, and is not in client mode.
  const bool is_on_foreign_loopback;
  /// When a dial for this route found this env itself at `address`. The peer table's mutex guards it.
  mutable std::optional<TimePoint> found_self_at;

  /// Null once any of its epochs has risen.
  std::shared_ptr<Link> remembered() const {
    const std::lock_guard lock(mutex_);
    return last_.link && last_.is_current() ? last_.link : nullptr;
  }

  /// The same if that is still the first link that it had, which most routes never lose. It takes no lock, and the link
  /// lasts as long as the route.
  Link* remembered_first() const {
    return has_first_.load(std::memory_order_acquire) && first_.is_current() ? first_.link.get() : nullptr;
  }

  /// While the epochs cannot rise.
  void remember(std::shared_ptr<Link> link, Epochs epochs) const {
    const std::lock_guard lock(mutex_);
    if (!has_first_) {
      first_.link = link;
      first_.epochs = epochs;
    }
    if (first_.link == link && first_.epochs == epochs) first_.sum = first_.sum_of_epochs();
    has_first_ = true;
    last_.link.swap(link);
    last_.epochs.swap(epochs);
    last_.sum = last_.sum_of_epochs();
  }

 private:
  struct Memory {
    bool is_current() const { return sum_of_epochs() == sum.load(); }
    std::uint64_t sum_of_epochs() const {
      std::uint64_t total = 0;
      for (const auto& epoch : epochs) total += epoch ? epoch->load() : 0;
      return total;
    }

    std::shared_ptr<Link> link;
    Epochs epochs;
    std::atomic<std::uint64_t> sum = 0;
  };

  mutable std::mutex mutex_;
  mutable Memory last_;
  mutable Memory first_;  // Only its sum changes once it is set.
  mutable std::atomic<bool> has_first_ = false;
};

using RoutePtr = std::shared_ptr<const Route>;

}  // namespace rpcenv
