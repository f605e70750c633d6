#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include <rpcenv/peer.h>

struct ssl_ctx_st;

namespace rpcenv {

/// A secret, or else the names of PEM files.
struct TlsOptions {
  Security security = Security::none;
  std::string secret = {};
  std::string private_key = {};
  std::string private_key_password = {};
  std::string certificate_chain = {};
  std::string trusted_certificates = {};
  bool need_client_certificate = false;
  /// A connection changes its keys after this many records, of up to 16 KiB each. AES-GCM is safe for 23 times as many.
  std::uint64_t records_per_key = std::uint64_t{1} << 20U;
};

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
