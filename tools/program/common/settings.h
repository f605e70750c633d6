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

inline constexpr const char* secret_variable = "RPCENV_SECRET";
/// How a driver gives its local executors the secret, whose bytes need not fit in a variable.
inline constexpr const char* encoded_secret_variable = "RPCENV_SECRET_HEX";
inline constexpr const char* password_variable = "RPCENV_KEY_PASSWORD";

/// What a driver or an executor starts from. `role` is "driver", or an executor's id.
rpcenv::RpcConf job_defaults(std::string name, std::string role);

/// What every command takes.
struct CommonOptions {
  /// Moves the secrets out of the environment, so that no task inherits them. Before any thread starts.
  void take_secrets();
  /// `defaults`, then the file, the environment and each --conf. A role in `defaults` stays.
  rpcenv::RpcConf load(rpcenv::RpcConf defaults) const;

  /// Who must be able to tell that the other side is genuine.
  enum class Verify : std::uint8_t { server, both_sides };
  /// Throws unless `host` is loopback, or `resolved` is secure, or --insecure was given.
  void check_safe(const rpcenv::RpcConf& resolved, const std::string& host, Verify verify) const;

  std::vector<std::string> conf;
  std::optional<std::string> properties_file;
  bool insecure = false;
  std::optional<std::string> secret;
  std::optional<std::string> key_password;
};

}  // namespace program
