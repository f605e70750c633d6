#pragma once

#include <optional>

#include <rpcenv/rpc_address.h>

#include "common/settings.h"

namespace program {

/// Returns the exit status, or throws for a failure.
int run_executor(const rpcenv::RpcAddress& driver, std::optional<int> cores, const CommonOptions& common);

/// The same for one that a driver has started, which reads its settings from standard input. In any other process it
/// throws `UsageError`.
int run_drivers_own_executor(std::optional<int> cores);

}  // namespace program
