#include "common/settings.h"

#include <cstdlib>

#include <boost/algorithm/string/trim.hpp>

#include <rpcenv/rpc_address.h>
#include <rpcenv/rpc_error.h>

#include "common/user_secret.h"

namespace program {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): there is one thread yet
std::optional<std::string> take_variable(const char* name) {
  const char* found = std::getenv(name);
  auto value = found == nullptr ? std::nullopt : std::optional<std::string>(found);
  ::unsetenv(name);
  return value;
}
// NOLINTEND(concurrency-mt-unsafe)

void apply_flag(rpcenv::RpcConf& conf, const std::string& flag) {
  const std::size_t equals = flag.find('=');
  // The text is not shown, since it may be a secret that has lost its key.
  if (equals == std::string::npos) throw UsageError("--conf takes KEY=VALUE, and one has no '='");
  const std::string key = boost::trim_copy(flag.substr(0, equals));
  if (const bool is_secret = key == "spark.authenticate.secret";
      is_secret || key == "spark.ssl.rpc.privateKeyPassword") {
    throw UsageError(key + " is refused on a command line, where others can read it; put it in " +
                     (is_secret ? secret_variable : password_variable) + " or a properties file");
  }
  try {
    conf.set(key, flag.substr(equals + 1));
  } catch (const rpcenv::RpcError& error) {
    throw UsageError(std::string("--conf ") + error.what());
  }
}

}  // namespace

rpcenv::RpcConf job_defaults(std::string name, std::string role) {
  // Output goes straight to disk, so deeper queues would only cost memory. The cores are for tasks, not for polling.
  constexpr std::size_t queue_size = std::size_t{4} << 20U;
  return {.name = std::move(name),
          .max_inbox_size = queue_size,
          .max_outbox_size = queue_size,
          .executor_id = std::move(role),
          .poll_time = {}};
}

void CommonOptions::take_secrets() {
  secret = take_variable(secret_variable);
  key_password = take_variable(password_variable);
}

rpcenv::RpcConf CommonOptions::load(rpcenv::RpcConf defaults) const {
  rpcenv::RpcConf loaded = std::move(defaults);
  const std::string role = loaded.executor_id;
  if (properties_file) loaded.load(*properties_file);
  if (secret) {
    // Set and empty is a secret that went missing on its way, not a wish for none.
    if (secret->empty())
      throw std::runtime_error(std::string(secret_variable) +
                               " is set and empty; run `rpcenv secret` to make a secret");
    loaded.secret = *secret;
  }
  if (key_password) loaded.ssl_private_key_password = *key_password;
  for (const std::string& flag : conf) apply_flag(loaded, flag);
  const bool keeps_role = !loaded.executor_id.empty() && (role == "driver") == (loaded.executor_id == "driver");
  if (!role.empty() && !keeps_role) loaded.executor_id = role;
  return loaded;
}

rpcenv::RpcConf CommonOptions::secured_for_job(rpcenv::RpcConf resolved) const {
  if (insecure || !resolved.secret.empty()) return resolved;
  if (!*resolved.ssl_enabled) {
    resolved.secret_file = make_user_secret_file();
    return resolved.resolved();
  }
  if (resolved.client_mode ? !resolved.ssl_cert_chain.empty() : resolved.ssl_need_client_auth) return resolved;
  throw std::runtime_error(std::string("refusing certificates that verify only the driver: set ") +
                           (resolved.client_mode ? "spark.ssl.rpc.certChain and spark.ssl.rpc.privateKey"
                                                 : "spark.ssl.rpc.needClientAuth=true") +
                           ", or pass --insecure");
}

void CommonOptions::check_status_host(const rpcenv::RpcConf& resolved) const {
  if (insecure || is_secured(resolved) || !resolved.status_port ||
      rpcenv::RpcAddress(resolved.status_host, 1).is_loopback())
    return;
  throw std::runtime_error("refusing to serve the status page on " + resolved.status_host +
                           " (spark.rpc.status.host), where anyone can read it, with default security; pass "
                           "--insecure, or give a secret or certificates");
}

}  // namespace program
