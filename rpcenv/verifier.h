// The endpoint that answers for an env itself, and the questions to it.
#pragma once

#include <memory>
#include <string_view>

#include <rpcenv/rpc_env.h>

#include "rpcenv/caller.h"

namespace rpcenv::detail {

inline constexpr std::string_view verifier_name = "endpoint-verifier";

inline bool is_reserved_name(std::string_view name) { return name == verifier_name || name.starts_with("rpcenv."); }

/// Registers it on the env's internal loop, where no user's handler can hold it up.
void start_verifier(RpcEnv& handle, const std::shared_ptr<EnvCore>& env);

CallRequest look_up_request(const RpcEndpointAddress& target, const AskOptions& options);
/// Answered once that registration, in the env that `route` was made for, has stopped.
CallRequest watch_request(const Route& route, std::uint64_t registration);

PingResult ping(EnvCore& env, const RpcAddress& address, const AskOptions& options);
std::vector<EndpointInfo> list_endpoints(EnvCore& env, const RpcAddress& address, const AskOptions& options);
EnvStats fetch_stats(EnvCore& env, const RpcAddress& address, const AskOptions& options);

}  // namespace rpcenv::detail
