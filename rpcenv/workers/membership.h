// A worker's side of its group, in production and in a simulation.
#pragma once

#include <chrono>
#include <functional>

#include <rpcenv/workers.h>

#include "rpcenv/api/env_core.h"
#include "rpcenv/workers/ticket.h"

namespace rpcenv::detail {

/// How long a worker whose driver is lost may take to shut down.
inline constexpr std::chrono::seconds orphan_shutdown(2);

/// Joins the group, and blocks until the env has ended. Throws if it cannot join, or if `serve` throws.
/// `on_driver_lost` must end the env.
void run_member(EnvCore& core, RpcEnv& env, const Ticket& ticket, int pid, const Serve& serve,
                std::function<void(const std::string& why)> on_driver_lost);

}  // namespace rpcenv::detail
