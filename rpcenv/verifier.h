// The endpoint that answers for an env itself, and the questions to it.
#pragma once

#include <memory>
#include <string_view>

#include <rpcenv/rpc_env.h>

#include "rpcenv/caller.h"
#include "rpcenv/reserved_names.h"

namespace rpcenv::detail {

/// Registers it on the env's internal loop, where no user's handler can hold it up.
void start_verifier(RpcEnv& handle, const std::shared_ptr<EnvCore>& env);

CallRequest look_up_request(const RpcEndpointAddress& target, const AskOptions& options);
/// Answered once that registration, in the env that `route` was made for, has stopped.
CallRequest watch_request(const Route& route, std::uint64_t registration);

PingResult ping(EnvCore& env, const RpcAddress& address, const AskOptions& options);
std::vector<EndpointInfo> list_endpoints(EnvCore& env, const RpcAddress& address, const AskOptions& options);
EnvStats fetch_stats(EnvCore& env, const RpcAddress& address, const AskOptions& options);

}  // namespace rpcenv::detail
