// The whole library.
#pragma once

#include <rpcenv/file_server.h>
#include <rpcenv/message_builder.h>
#include <rpcenv/rpc_endpoint.h>
#include <rpcenv/rpc_env.h>
#include <rpcenv/rpc_error.h>
