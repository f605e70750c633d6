// The commands of the program. Each returns its exit status, or throws for a failure.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include <rpcenv/rpc_address.h>

#include "settings.h"

namespace program {

inline constexpr std::string_view scheduler_name = "CoarseGrainedScheduler";

struct DriverOptions {
  std::string tasks;
  int local_executors = 0;
  std::optional<int> cores;
  std::optional<std::chrono::nanoseconds> task_timeout;
  std::optional<int> port;
  std::optional<std::string> host;
  std::optional<std::string> bind;
  std::optional<std::string> address_file;
  std::vector<std::string> files;
};
int run_driver(const DriverOptions& options, const CommonOptions& common);

int run_executor(const rpcenv::RpcAddress& driver, std::optional<int> cores, const CommonOptions& common);

struct LoadOptions {
  int port = 0;
  std::string kind;
  std::size_t bytes = 0;
  std::size_t window = 0;
  double seconds = 0;
};
int run_bench_serve(int port, const CommonOptions& common);
int run_bench_load(const LoadOptions& options, const CommonOptions& common);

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
  std::chrono::nanoseconds timeout = {};
};
int run_ask(const rpcenv::RpcEndpointAddress& target, const CallOptions& options, const CommonOptions& common);
int run_send(const rpcenv::RpcEndpointAddress& target, const CallOptions& options, const CommonOptions& common);

/// `output` is a file, or "-" for standard output.
int run_get(const std::string& uri, const std::string& output, std::chrono::nanoseconds timeout,
            const CommonOptions& common);

}  // namespace program
