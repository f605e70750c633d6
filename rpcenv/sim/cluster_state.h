#pragma once

#include <memory>
#include <optional>

#include "rpcenv/sim/fault_injector.h"
#include "rpcenv/sim/hosts.h"
#include "rpcenv/sim/stall_watch.h"

namespace rpcenv::sim {

/// The parts of one cluster, wired together.
class Cluster::State {
 public:
  State(std::uint64_t seed, const Options& options) : world(std::make_shared<World>(seed, options)) {
    scheduler.set_explain([this] { return hosts.describe_waits(); });
    watch.emplace(scheduler, options.real_patience,
                  [this](const std::exception_ptr& why) { return hosts.break_futures(why); });
  }

  HostId host_of(const RpcEnv& env) const { return hosts.node_of(env).host; }

  const std::shared_ptr<World> world;
  Scheduler& scheduler = world->scheduler;
  Hosts hosts{world};
  FaultInjector injector{*world, hosts};
  std::optional<StallWatch> watch;
};

}  // namespace rpcenv::sim
