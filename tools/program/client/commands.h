#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include <rpcenv/headers.h>
#include <rpcenv/rpc_address.h>

#include "common/settings.h"

namespace program {

// The commands that talk to one env and end. Each returns its exit status, or throws for a failure.

struct Inspection {
  rpcenv::RpcAddress address;
  std::chrono::nanoseconds timeout;
  bool as_json;
};
int run_ping(const Inspection& options, const CommonOptions& common);
int run_ls(const Inspection& options, const CommonOptions& common);
int run_stats(const Inspection& options, const CommonOptions& common);

struct CallOptions {
  std::optional<std::string> method;
  std::string schema;
  std::optional<std::string> reply_schema;
  std::vector<std::string> import_folders;
  std::string type;
  std::string json = "{}";
  bool errors_as_json = false;
  rpcenv::Headers headers;
  std::chrono::nanoseconds timeout = {};
  bool has_own_timeout = false;  ///< Only then does it bound all of a stream.
};
int run_ask(const rpcenv::RpcEndpointAddress& target, const CallOptions& options, const CommonOptions& common);
int run_send(const rpcenv::RpcEndpointAddress& target, const CallOptions& options, const CommonOptions& common);

/// `output` is a file, or "-" for standard output.
int run_get(const std::string& uri, const std::string& output, std::chrono::nanoseconds timeout,
            const CommonOptions& common);

}  // namespace program
