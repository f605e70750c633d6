#include "transport/net/tls_context.h"

#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <utility>

#include <openssl/err.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>

#include <rpcenv/rpc_error.h>

#include "serialization/base/text.h"
#include "transport/net/openssl_sharing.h"

namespace rpcenv {
namespace {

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

void use_secret(SSL_CTX* native, const std::string& secret) {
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

// `load` returns whether OpenSSL took the file.
template <typename Load>
void load_file(std::string_view key, const std::string& path, std::string_view content, Load load) {
  const auto refuse = [&](const std::string& cause) {
    throw RpcError(ErrorCode::invalid_argument,
                   fmt::format("spark.ssl.rpc.{}: cannot use {}: {}", key, quote(path), cause));
  };
  if (!std::ifstream(path)) refuse(system_reason(errno));
  ERR_clear_error();
  if (load(path.c_str())) return;
  const char* cause = ERR_reason_error_string(ERR_get_error());
  refuse(fmt::format("{}; it must be a PEM file with {}", cause == nullptr ? "it cannot be read" : cause, content));
}

int give_password(char* space, int room, int /*is_for_writing*/, void* password) {
  return static_cast<int>(static_cast<const std::string*>(password)->copy(space, static_cast<std::size_t>(room)));
}

void use_certificates(SSL_CTX* native, const TlsOptions& options) {
  if (!options.certificate_chain.empty()) {
    SSL_CTX_set_default_passwd_cb(native, give_password);
    SSL_CTX_set_default_passwd_cb_userdata(native, const_cast<std::string*>(&options.private_key_password));
    load_file("certChain", options.certificate_chain, "this env's certificate first",
              [&](const char* path) { return SSL_CTX_use_certificate_chain_file(native, path) == 1; });
    load_file("privateKey", options.private_key,
              "the key of spark.ssl.rpc.certChain and, if encrypted, needs spark.ssl.rpc.privateKeyPassword",
              [&](const char* path) {
                return SSL_CTX_use_PrivateKey_file(native, path, SSL_FILETYPE_PEM) == 1 &&
                       SSL_CTX_check_private_key(native) == 1;
              });
  }
  load_file("trustedCertificates", options.trusted_certificates, "the certificates of the authorities to trust",
            [&](const char* path) { return SSL_CTX_load_verify_file(native, path) == 1; });
  // Without this only a root is trusted, and with it every other issuer under that root.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(native), X509_V_FLAG_PARTIAL_CHAIN);
}

TlsOptions with_absolute_paths(TlsOptions options) {
  for (std::string* path : {&options.private_key, &options.certificate_chain, &options.trusted_certificates}) {
    if (!path->empty()) *path = std::filesystem::absolute(*path);
  }
  return options;
}

}  // namespace

TlsContext::TlsContext(TlsOptions options, std::function<void(const std::string&)> warn)
    : options_(with_absolute_paths(std::move(options))),
      warn_(std::move(warn)),
      loaded_stamp_(stamp_of_files()),
      material_(load()) {}

TlsContext::Material TlsContext::material() {
  const std::lock_guard lock(mutex_);
  const std::string stamp = stamp_of_files();
  if (stamp == loaded_stamp_) return material_;
  try {
    material_ = load();
    loaded_stamp_ = stamp;
  } catch (const RpcError& error) {
    if (std::exchange(warned_stamp_, stamp) != stamp)
      warn_(fmt::format("the old certificates stay in use: {}", error.what()));
  }
  return material_;
}

TlsContext::Material TlsContext::load() const {
  start_openssl();
  const OwnErrorQueue errors;
  Material context(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  if (!context) throw RpcError(ErrorCode::io_error, "OpenSSL cannot make a TLS context");
  SSL_CTX_set_min_proto_version(context.get(), TLS1_3_VERSION);
  SSL_CTX_set_max_proto_version(context.get(), TLS1_3_VERSION);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS);  // An idle connection keeps none.
  // No resumption: each connection proves itself afresh.
  SSL_CTX_set_num_tickets(context.get(), 0);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  options_.security == Security::secret ? use_secret(context.get(), options_.secret)
                                        : use_certificates(context.get(), options_);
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
