// The endpoint that answers for an env itself: look-ups, watches, pings, listings and statistics.
#pragma once

#include <memory>

#include "rpcenv/calls/internal.capnp.h"
#include "rpcenv/endpoints/endpoint_table.h"
#include "rpcenv/verifier/snapshot.h"

namespace rpcenv::detail {

/// Registers it in `endpoints`, on `loop`, where no user's handler may hold it up.
void start_verifier(RpcEnv& env, EndpointTable& endpoints, const StatsSources& stats,
                    std::shared_ptr<MessageLoop> loop);

std::vector<EndpointInfo> decode_endpoints(wire::ListEndpoints::Reply::Reader reply);

}  // namespace rpcenv::detail
