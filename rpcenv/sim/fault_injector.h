#pragma once

#include <mutex>
#include <set>

#include "rpcenv/sim/hosts.h"
#include "rpcenv/sim/virtual_runtime.h"

namespace rpcenv::sim {

/// Causes faults by chance. Each has a thread that begins it, waits and ends it, and no two concern the same env, or
/// the same pair. For the running thread only.
class FaultInjector {
 public:
  FaultInjector(World& world, Hosts& hosts) : world_(world), hosts_(hosts) {}

  void start(const RandomFaults& faults);
  /// Ends those that are under way, and blocks until they have ended.
  void stop();
  /// Ends them without restarting anything, and does not wait.
  void give_up();

 private:
  enum class Fault : std::uint8_t { cut, partition, one_way, slow_link, freeze, crash };

  void plan_next();
  void begin_one();
  void run(Fault fault, HostId a, HostId b);
  void let_it_last();
  Duration up_to(Duration longest);

  World& world_;
  Hosts& hosts_;
  VirtualRuntime runtime_{world_.scheduler, nullptr};
  std::optional<RandomFaults> faults_;
  std::uint64_t round_ = 0;  // Rises when the planned fault is no longer wanted.
  bool has_given_up_ = false;
  std::set<std::pair<HostId, HostId>> under_way_;
  std::mutex mutex_;
  Condition changed_{runtime_};
};

}  // namespace rpcenv::sim
