#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include <rpcenv/peer.h>

namespace boost::asio::ssl {
class context;
}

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
};

/// What an env proves itself with and whom it trusts, for TLS 1.3 only. Any thread may call it.
class TlsContext {
 public:
  using Material = std::shared_ptr<boost::asio::ssl::context>;

  /// Throws `invalid_argument`, naming the setting, if the files cannot be used.
  TlsContext(TlsOptions options, std::function<void(const std::string&)> warn);

  const TlsOptions& options() const { return options_; }
  /// For a new connection. Files that have changed are read again; if they are bad, the old material stays.
  Material material();

 private:
  Material load() const;
  std::string stamp_of_files() const;

  const TlsOptions options_;
  const std::function<void(const std::string&)> warn_;
  std::mutex mutex_;
  std::string stamp_;
  Material material_;
};

}  // namespace rpcenv
