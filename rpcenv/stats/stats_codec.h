// Snapshots as messages.
#pragma once

#include <rpcenv/message.h>
#include <rpcenv/stats.h>

#include "rpcenv/stats/stats.capnp.h"

namespace rpcenv::detail {

/// Text that is not UTF-8 gets replacement characters.
Message<wire::GetStats::Reply> encode_stats(const EnvStats& stats);
EnvStats decode_stats(wire::GetStats::Reply::Reader stats);

}  // namespace rpcenv::detail
