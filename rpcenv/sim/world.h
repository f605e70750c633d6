#pragma once

#include "rpcenv/sim/fabric.h"
#include "rpcenv/sim/scheduler.h"
#include "rpcenv/sim/trace.h"

namespace rpcenv::sim {

/// What all envs of one cluster share. Their refs may keep it beyond the cluster.
struct World {
  World(std::uint64_t first_seed, const Options& given) : seed(first_seed), options(given) {}

  const std::uint64_t seed;
  const Options options;
  Scheduler scheduler{seed, options.patience};
  Trace trace{scheduler};
  Fabric fabric{scheduler};
};

}  // namespace rpcenv::sim
