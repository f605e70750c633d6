// Spark's keys under `spark.ssl.`, which stand in for those under `spark.ssl.rpc.` that are not set.
#pragma once

#include <string_view>

#include <rpcenv/rpc_conf.h>

namespace rpcenv::settings {

/// Whether `RpcConf::general_ssl` keeps this key's value.
bool is_kept_for_general_ssl(std::string_view key);

/// Empties `conf.general_ssl`. If certificates are asked for, each of its values is used unless its own key is set.
void apply_general_ssl(RpcConf& conf, bool uses_certificates);

}  // namespace rpcenv::settings
