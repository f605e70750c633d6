// From a command line and the environment to an env's settings.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include <rpcenv/rpc_conf.h>

namespace program {

/// A fault in the command line, which ends in exit status 2.
struct UsageError : std::runtime_error {
  using runtime_error::runtime_error;
};

/// The endpoint of a driver that its executors look up.
inline constexpr std::string_view scheduler_name = "CoarseGrainedScheduler";

/// The most tasks that one executor runs at once.
inline constexpr int most_slots = 4096;

inline constexpr const char* secret_variable = "RPCENV_SECRET";
inline constexpr const char* password_variable = "RPCENV_KEY_PASSWORD";

/// What a driver or an executor starts from. `role` is "driver", or an executor's id.
rpcenv::RpcConf job_defaults(std::string name, std::string role);

/// Whether it has a secret or certificates.
inline bool is_secured(const rpcenv::RpcConf& resolved) { return !resolved.secret.empty() || *resolved.ssl_enabled; }

/// What every command takes.
struct CommonOptions {
  /// Moves the secrets out of the environment, so that no task inherits them. Before any thread starts.
  void take_secrets();
  /// `defaults`, then the file, the environment and each --conf. A role in `defaults` stays.
  rpcenv::RpcConf load(rpcenv::RpcConf defaults) const;

  /// For a driver or an executor, which runs what it is told to. Returns `resolved`, with the user's own secret if it
  /// has no security. Throws if it has certificates that verify only one side. With --insecure it does neither.
  rpcenv::RpcConf secured_for_job(rpcenv::RpcConf resolved) const;
  /// Throws if `resolved` has no security and a status server beyond loopback, unless --insecure was given.
  void check_status_host(const rpcenv::RpcConf& resolved) const;

  std::vector<std::string> conf;
  std::optional<std::string> properties_file;
  bool insecure = false;
  std::optional<std::string> secret;
  std::optional<std::string> key_password;
};

}  // namespace program
