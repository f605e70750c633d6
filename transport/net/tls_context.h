#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include <rpcenv/peer.h>

#include "transport/network_options.h"

struct ssl_ctx_st;

namespace rpcenv {

/// What an env proves itself with and whom it trusts, for TLS 1.3 only. Any thread may call it.
class TlsContext {
 public:
  using Material = std::shared_ptr<ssl_ctx_st>;

  /// Throws `invalid_argument`, naming the setting, if the files cannot be used. A relative path stays bound to the
  /// present working directory.
  TlsContext(TlsOptions options, std::function<void(const std::string&)> warn);

  const TlsOptions& options() const { return options_; }
  /// For a new connection. Files that have changed are read again. If that fails, the old material stays, and the next
  /// call tries again.
  Material material();

 private:
  Material load() const;
  std::string stamp_of_files() const;

  const TlsOptions options_;
  const std::function<void(const std::string&)> warn_;
  std::mutex mutex_;
  std::string loaded_stamp_;
  std::string warned_stamp_;
  Material material_;
};

}  // namespace rpcenv
