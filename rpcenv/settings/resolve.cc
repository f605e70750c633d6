// The fallbacks between settings, and the rules that take more than one.
#include <algorithm>
#include <utility>

#include <boost/asio/ip/host_name.hpp>

#include <rpcenv/rpc_conf.h>
#include <rpcenv/rpc_error.h>

#include "rpcenv/settings/general_ssl.h"
#include "rpcenv/settings/small_file.h"
#include "rpcenv/settings/table.h"
#include "serialization/base/names.h"
#include "serialization/base/text.h"

namespace rpcenv {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t min_secret_size = 16;
constexpr std::size_t max_secret_size = 4096;

template <typename... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> text, Values&&... values) {
  throw RpcError(ErrorCode::invalid_argument, fmt::format(text, std::forward<Values>(values)...));
}

// Members that were set in code meet the same limits as text, and take the same spelling.
void check_each(RpcConf& conf) {
  if (conf.name.size() > max_name_size)
    refuse("an env's name has at most {} bytes, not {}", max_name_size, conf.name.size());
  for (const settings::Setting& setting : settings::table()) {
    if (const auto value = setting.field.print(conf)) {
      if (!setting.field.parse(conf, *value)) conf.set(setting.key, *value);  // Which throws, with the usual words.
    }
  }
}

template <typename T>
const T& for_role(const RpcConf& conf, const T& driver, const T& executor, const T& general) {
  const T& specific = conf.executor_id == "driver" ? driver : executor;
  return conf.executor_id.empty() || specific == T() ? general : specific;
}

void resolve_address(RpcConf& conf) {
  if (is_wildcard_host(conf.host)) {
    if (conf.bind_address.empty()) conf.bind_address = conf.host;
    conf.host.clear();
  }
  if (conf.bind_address.empty()) conf.bind_address = conf.host.empty() ? "127.0.0.1" : conf.host;
  if (conf.host.empty()) {
    conf.host = is_wildcard_host(conf.bind_address) ? canonical_host(boost::asio::ip::host_name()) : conf.bind_address;
  }
  // The advertised port is mapped to this one, and would not follow to the next.
  if (conf.advertised_port == 0 || conf.client_mode) return;
  if (conf.port == 0) refuse("spark.rpc.advertisedPort needs a fixed spark.driver.port to be mapped to");
  conf.port_max_retries = 0;
}

void resolve_timeouts(RpcConf& conf) {
  conf.liveness_timeout =
      conf.liveness_timeout.value_or(std::max<RpcConf::Duration>(conf.network_timeout.value_or(30s), 50ms));
  conf.network_timeout = conf.network_timeout.value_or(120s);
  for (auto* timeout : {&conf.ask_timeout, &conf.lookup_timeout, &conf.connection_timeout}) {
    if (!*timeout) *timeout = conf.network_timeout;
  }
  if (!conf.connection_creation_timeout) conf.connection_creation_timeout = conf.connection_timeout;
}

void resolve_threads(RpcConf& conf) {
  const int cores = usable_cores();
  conf.dispatcher_threads =
      for_role(conf, conf.driver_dispatcher_threads, conf.executor_dispatcher_threads, conf.dispatcher_threads)
          .value_or(std::max(2, cores));
  conf.io_threads = conf.io_threads.value_or(std::clamp(cores / 4, 1, 8));
}

void resolve_secret(RpcConf& conf) {
  const std::string file = for_role(conf, conf.driver_secret_file, conf.executor_secret_file, conf.secret_file);
  if (!file.empty()) {
    std::string secret = settings::read_small_file(file, "spark.authenticate.secret.file", max_secret_size + 2);
    secret.erase(secret.find_last_not_of("\r\n") + 1);
    if (secret.starts_with("\xEF\xBB\xBF")) secret.erase(0, 3);
    if (!conf.secret.empty() && conf.secret != secret) {
      refuse("spark.authenticate.secret and spark.authenticate.secret.file give different secrets; give only one");
    }
    conf.secret = std::move(secret);
  }
  conf.secret_file = conf.driver_secret_file = conf.executor_secret_file = {};
  if (conf.secret.empty() && file.empty()) return;
  if (conf.secret.size() < min_secret_size || conf.secret.size() > max_secret_size) {
    refuse("the secret{} must have {} to {} bytes; run `rpcenv secret` to make one",
           file.empty() ? "" : " in " + quote(file), min_secret_size, max_secret_size);
  }
  conf.authenticate = true;
}

void resolve_certificates(RpcConf& conf) {
  const auto is_set = [&](const settings::Setting& setting) {
    return setting.key.starts_with("spark.ssl.rpc.") && setting.key != "spark.ssl.rpc.enabled" &&
           setting.field.print(conf) != setting.field.print(RpcConf());
  };
  const auto given = std::ranges::find_if(settings::table(), is_set);
  if (given != settings::table().end() && conf.ssl_enabled == false) {
    refuse("{} is set, and spark.ssl.rpc.enabled is false; remove one of them", given->key);
  }
  conf.ssl_enabled = conf.ssl_enabled.value_or(given != settings::table().end());
  settings::apply_general_ssl(conf, *conf.ssl_enabled);
  if (!*conf.ssl_enabled) return;
  if (!conf.secret.empty()) {
    refuse("there is both a secret (spark.authenticate.secret) and certificates ({}); use one or the other",
           given != settings::table().end() ? given->key : "spark.ssl.rpc.enabled");
  }
  const bool has_key = !conf.ssl_private_key.empty();
  if (has_key == conf.ssl_cert_chain.empty() || (!has_key && !conf.client_mode)) {
    refuse("spark.ssl.rpc.enabled needs both spark.ssl.rpc.privateKey and spark.ssl.rpc.certChain, as PEM files");
  }
  if (conf.ssl_trusted_certificates.empty()) conf.ssl_trusted_certificates = conf.ssl_cert_chain;
  if (conf.ssl_trusted_certificates.empty())
    refuse("spark.ssl.rpc.enabled needs spark.ssl.rpc.trustedCertificates, as a PEM file");
}

void check_requests_for_security(RpcConf& conf) {
  constexpr std::string_view advice =
      "; run `rpcenv secret`, and name a file that holds its output in spark.authenticate.secret.file (the program "
      "also "
      "reads RPCENV_SECRET)";
  if (conf.authenticate && conf.secret.empty()) refuse("spark.authenticate is true, and there is no secret{}", advice);
  // Once met, they add nothing to spark.authenticate or spark.ssl.rpc.enabled.
  const auto check = [&](std::optional<bool>& is_asked, std::string_view key) {
    if (std::exchange(is_asked, std::nullopt) != true || !conf.secret.empty() || *conf.ssl_enabled) return;
    refuse("{} is true, and there is neither a secret nor certificates{}", key, advice);
  };
  check(conf.crypto_enabled, "spark.network.crypto.enabled");
  check(conf.sasl_encryption, "spark.authenticate.enableSaslEncryption");
  check(conf.sasl_always_encrypt, "spark.network.sasl.serverAlwaysEncrypt");
}

}  // namespace

RpcConf RpcConf::resolved() const {
  RpcConf conf = *this;
  if (client_mode) conf.port = 0;
  check_each(conf);
  if (conf.status_host.empty()) conf.status_host = "127.0.0.1";
  resolve_address(conf);
  resolve_timeouts(conf);
  resolve_threads(conf);
  resolve_secret(conf);
  resolve_certificates(conf);
  check_requests_for_security(conf);
  return conf;
}

}  // namespace rpcenv
