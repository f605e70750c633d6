#pragma once

#include <memory>

#include <rpcenv/workers.h>

#include "rpcenv/sim/hosts.h"

namespace rpcenv::sim {

/// For one place of a group. Its workers are envs on one simulated host, each with a thread that stands for `main`.
std::shared_ptr<Launcher> make_virtual_launcher(Scheduler& scheduler, Hosts& hosts, Serve serve);

}  // namespace rpcenv::sim
