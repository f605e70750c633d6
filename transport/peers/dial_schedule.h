#pragma once

#include <map>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

#include "transport/context.h"

namespace rpcenv {

/// What the peer table leaves to its owner, which has the network and the timers. No call may come back into the table
/// at once.
class PeerTableOwner {
 public:
  virtual ~PeerTableOwner() = default;

  /// Ends in `PeerTable::attach` or `PeerTable::on_dial_failed`.
  virtual void dial(const RpcAddress& address) = 0;
  /// Call `PeerTable::tick` at `time`, as well as at any earlier time that was asked for.
  virtual void wake_at(TimePoint time) = 0;
  /// After `PeerTable::drain`: nothing is left to flush.
  virtual void on_drained() = 0;
};

/// When to dial each address: one dial at a time, and after each failure a longer pause. For one thread at a time.
class DialSchedule {
 public:
  struct Progress {
    Stage stage = Stage::connect;
    std::string last_failure = {};
  };

  DialSchedule(const TransportContext& context, PeerTableOwner& owner)
      : context_(context), owner_(owner), random_(static_cast<std::uint64_t>(context.options.id)) {}

  /// Dials now, unless a dial is under way or the pause has not ended.
  void dial(const RpcAddress& address);
  void reached(const RpcAddress& address, Stage stage);
  void succeeded(const RpcAddress& address) { dials_.erase(address); }
  void failed(const RpcAddress& address, const std::string& cause);
  /// The addresses whose pause has ended since the last call.
  std::vector<RpcAddress> take_due();

  Progress progress(const RpcAddress& address) const;

 private:
  struct Dial {
    Progress progress = {};
    bool under_way = false;
    Duration pause = {};
    TimePoint not_before = {};
  };

  void review_at(TimePoint time, const RpcAddress& address);

  const TransportContext& context_;
  PeerTableOwner& owner_;
  std::minstd_rand random_;
  std::unordered_map<RpcAddress, Dial> dials_;
  std::multimap<TimePoint, RpcAddress> reviews_;
};

}  // namespace rpcenv
