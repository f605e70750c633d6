#pragma once

#include <rpcenv/stats.h>

namespace rpcenv::detail {

class EnvCore;

/// Gathers the figures of each part of `env`. It waits for no handler, so any thread may call it.
EnvStats take_snapshot(EnvCore& env);

}  // namespace rpcenv::detail
