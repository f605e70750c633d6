#include "rpcenv/settings/general_ssl.h"

#include <algorithm>
#include <array>
#include <utility>

#include <rpcenv/rpc_error.h>

#include "rpcenv/settings/table.h"
#include "rpcenv/settings/values.h"

namespace rpcenv::settings {
namespace {

struct Fallback {
  std::string_view own;
  std::string_view general;
};
constexpr std::string_view own_need_client_auth = "spark.ssl.rpc.needClientAuth";
constexpr std::array fallbacks = {Fallback{"spark.ssl.rpc.privateKey", "spark.ssl.privateKey"},
                                  Fallback{"spark.ssl.rpc.privateKeyPassword", "spark.ssl.privateKeyPassword"},
                                  Fallback{"spark.ssl.rpc.certChain", "spark.ssl.certChain"},
                                  Fallback{"spark.ssl.rpc.trustedCertificates", "spark.ssl.trustedCertificates"},
                                  Fallback{own_need_client_auth, "spark.ssl.needClientAuth"}};

}  // namespace

// The member for needClientAuth cannot tell false from absent, so that key is kept too.
bool is_kept_for_general_ssl(std::string_view key) {
  return key == own_need_client_auth || std::ranges::count(fallbacks, key, &Fallback::general) > 0;
}

void apply_general_ssl(RpcConf& conf, bool uses_certificates) {
  const auto given = std::exchange(conf.general_ssl, {});
  if (!uses_certificates || given.empty()) return;
  for (const auto& [own, general] : fallbacks) {
    const auto value = given.find(std::string(general));
    const auto& print = find(own)->field.print;
    const bool has_own = given.contains(std::string(own)) || print(conf) != print(RpcConf());
    if (value == given.end() || has_own || trim(value->second).empty() || value->second == print(conf)) continue;

    try {
      conf.set(own, value->second);
    } catch (const RpcError& error) {
      throw error.within(general);
    }
  }
  conf.general_ssl.clear();
}

}  // namespace rpcenv::settings
