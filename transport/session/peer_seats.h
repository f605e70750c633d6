#pragma once

#include <cstddef>
#include <memory>

namespace rpcenv {

/// Counts a peer towards `spark.rpc.maxPeers` for as long as any copy lives: from its Hello until its last message has
/// been handled, which may be long after it has gone.
class PeerSeat {
 public:
  /// Counts nothing.
  PeerSeat() = default;

 private:
  friend class PeerSeats;
  struct Taken {
    std::shared_ptr<const void> all;
  };
  explicit PeerSeat(std::shared_ptr<const void> all) : taken_(std::make_shared<Taken>(Taken{std::move(all)})) {}

  std::shared_ptr<const Taken> taken_;
};

/// The seats of one env. Any thread may call it.
class PeerSeats {
 public:
  PeerSeat take() const { return PeerSeat(all_); }
  std::size_t taken() const { return static_cast<std::size_t>(all_.use_count()) - 1; }

 private:
  const std::shared_ptr<const void> all_ = std::make_shared<char>();  // Each seat that is taken has one copy.
};

}  // namespace rpcenv
