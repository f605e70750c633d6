#pragma once

#include <optional>

#include <rpcenv/rpc_address.h>

#include "common/settings.h"

namespace program {

/// Returns the exit status, or throws for a failure.
int run_executor(const rpcenv::RpcAddress& driver, std::optional<int> cores, const CommonOptions& common);

}  // namespace program
