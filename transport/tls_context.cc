#include "transport/tls_context.h"

#include <sys/stat.h>

#include <fstream>
#include <utility>

#include <boost/asio/ssl/context.hpp>
#include <openssl/sha.h>

#include <rpcenv/rpc_error.h>

#include "serialization/text.h"

namespace rpcenv {
namespace {

namespace ssl = boost::asio::ssl;

constexpr std::string_view key_identity = "rpcenv";

int secret_slot() {
  static const int slot = SSL_CTX_get_ex_new_index(0, nullptr, nullptr, nullptr, nullptr);
  return slot;
}

// The pre-shared key is the SHA-256 of the secret.
unsigned write_key(SSL* connection, unsigned char* key, unsigned room) {
  const auto* secret = static_cast<const std::string*>(SSL_CTX_get_ex_data(SSL_get_SSL_CTX(connection), secret_slot()));
  if (room < SHA256_DIGEST_LENGTH) return 0;
  SHA256(reinterpret_cast<const unsigned char*>(secret->data()), secret->size(), key);
  return SHA256_DIGEST_LENGTH;
}

void use_secret(ssl::context& context, const std::string& secret) {
  SSL_CTX* native = context.native_handle();
  SSL_CTX_set_ex_data(native, secret_slot(), const_cast<std::string*>(&secret));
  // A key that is given this way goes with SHA-256, and the suite must match.
  SSL_CTX_set_ciphersuites(native, "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256");
  SSL_CTX_set_psk_client_callback(native, [](SSL* connection, const char*, char* identity, unsigned identity_room,
                                             unsigned char* key, unsigned room) {
    identity[key_identity.copy(identity, identity_room - 1)] = '\0';
    return write_key(connection, key, room);
  });
  SSL_CTX_set_psk_server_callback(native, [](SSL* connection, const char* identity, unsigned char* key, unsigned room) {
    return identity == key_identity ? write_key(connection, key, room) : 0;
  });
}

template <typename Load>
void load_file(std::string_view key, const std::string& path, std::string_view content, Load load) {
  const auto refuse = [&](const std::string& cause) {
    throw RpcError(ErrorCode::invalid_argument,
                   fmt::format("spark.ssl.rpc.{}: cannot use {}: {}", key, quote(path), cause));
  };
  if (!std::ifstream(path)) refuse(system_reason(errno));
  try {
    load(path);
  } catch (const boost::system::system_error& error) {
    refuse(fmt::format("{}; it must be a PEM file with {}", error.code().message(), content));
  }
}

void use_certificates(ssl::context& context, const TlsOptions& options) {
  if (!options.certificate_chain.empty()) {
    context.set_password_callback([password = options.private_key_password](auto, auto) { return password; });
    load_file("certChain", options.certificate_chain, "this env's certificate first",
              [&](const std::string& path) { context.use_certificate_chain_file(path); });
    load_file("privateKey", options.private_key,
              "the key of spark.ssl.rpc.certChain and, if encrypted, needs spark.ssl.rpc.privateKeyPassword",
              [&](const std::string& path) {
                context.use_private_key_file(path, ssl::context::pem);
                if (SSL_CTX_check_private_key(context.native_handle()) == 1) return;
                throw boost::system::system_error(static_cast<int>(ERR_get_error()),
                                                  boost::asio::error::get_ssl_category());
              });
  }
  load_file("trustedCertificates", options.trusted_certificates, "the certificates of the authorities to trust",
            [&](const std::string& path) { context.load_verify_file(path); });
}

}  // namespace

TlsContext::TlsContext(TlsOptions options, std::function<void(const std::string&)> warn)
    : options_(std::move(options)), warn_(std::move(warn)), stamp_(stamp_of_files()), material_(load()) {}

TlsContext::Material TlsContext::material() {
  const std::lock_guard lock(mutex_);
  if (const std::string stamp = stamp_of_files(); std::exchange(stamp_, stamp) != stamp) {
    try {
      material_ = load();
    } catch (const RpcError& error) {
      warn_(fmt::format("the old certificates stay in use: {}", error.what()));
    }
  }
  return material_;
}

TlsContext::Material TlsContext::load() const {
  auto context = std::make_shared<ssl::context>(ssl::context::tlsv13);
  // No resumption: each connection proves itself afresh.
  SSL_CTX_set_num_tickets(context->native_handle(), 0);
  SSL_CTX_set_session_cache_mode(context->native_handle(), SSL_SESS_CACHE_OFF);
  options_.security == Security::secret ? use_secret(*context, options_.secret) : use_certificates(*context, options_);
  return context;
}

std::string TlsContext::stamp_of_files() const {
  std::string stamp;
  for (const std::string* path : {&options_.private_key, &options_.certificate_chain, &options_.trusted_certificates}) {
    struct stat file {};
    if (!path->empty()) ::stat(path->c_str(), &file);
    stamp += fmt::format("{} {} {}.{};", file.st_ino, file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
  }
  return stamp;
}

}  // namespace rpcenv
