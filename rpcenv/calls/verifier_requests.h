// What one env asks another's verifier.
#pragma once

#include <vector>

#include <rpcenv/rpc_env.h>

#include "rpcenv/calls/caller.h"

namespace rpcenv::detail {

CallRequest look_up_request(const RpcEndpointAddress& target, const AskOptions& options);
/// The ref in the reply to that.
RpcEndpointRef ref_in(BodyPtr reply, const RpcEndpointAddress& target, Caller& caller);
/// Answered once that registration, in the env that `route` was made for, has stopped.
CallRequest watch_request(const Route& route, std::uint64_t registration);
CallRequest echo_request(const RpcAddress& address, const AskOptions& options);

/// These block.
std::vector<EndpointInfo> list_endpoints(Caller& caller, const RpcAddress& address, const AskOptions& options);
EnvStats fetch_stats(Caller& caller, const RpcAddress& address, const AskOptions& options);

}  // namespace rpcenv::detail
