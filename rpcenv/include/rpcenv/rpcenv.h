// The whole library, apart from the simulated cluster of <rpcenv/sim.h>.
#pragma once

#include <rpcenv/file_server.h>
#include <rpcenv/interceptor.h>
#include <rpcenv/message_builder.h>
#include <rpcenv/rpc_endpoint.h>
#include <rpcenv/rpc_env.h>
#include <rpcenv/rpc_error.h>

/// Named endpoints that ask and send across hosts. Begin with `RpcEnv`, `RpcEndpoint` and `RpcEndpointRef`.
namespace rpcenv {}
