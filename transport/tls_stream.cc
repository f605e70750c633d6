#include "transport/tls_stream.h"

#include <array>

#include <boost/asio/ssl.hpp>

#include "serialization/names.h"
#include "serialization/text.h"

namespace rpcenv {
namespace {

namespace ssl = asio::ssl;

constexpr std::size_t record_size = std::size_t{16} << 10U;
// A fatal protocol_version alert. OpenSSL sends none to a peer that does not speak TLS, which would be left to guess.
constexpr std::array<unsigned char, 7> alert = {0x15, 0x03, 0x03, 0x00, 0x02, 0x02, 0x46};

int reason_of(error_code error) {
  const bool is_tls = error.category() == asio::error::get_ssl_category();
  return is_tls ? ERR_GET_REASON(static_cast<unsigned>(error.value())) : 0;
}

void expect_host(SSL* connection, const std::string& host) {
  if (is_numeric_host(host)) {
    X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(connection), host.substr(0, host.find('%')).c_str());
  } else {
    SSL_set1_host(connection, host.c_str());
  }
}

}  // namespace

struct TlsStream::Engine {
  Engine(Socket& socket, TlsContext::Material used) : material(std::move(used)), stream(socket, *material) {}

  TlsContext::Material material;
  ssl::stream<Socket&> stream;
  std::vector<std::byte> record;
};

TlsStream::TlsStream(Socket& socket, TlsContext& context, const std::optional<RpcAddress>& dialled)
    : options_(context.options()), is_dialler_(dialled), engine_(std::make_unique<Engine>(socket, context.material())) {
  // With a secret the trust store is empty, so a server that offers a certificate in its place fails.
  if (is_dialler_ || options_.need_client_certificate) {
    engine_->stream.set_verify_mode(ssl::verify_peer | ssl::verify_fail_if_no_peer_cert);
  }
  if (dialled && security() == Security::certificates) expect_host(engine_->stream.native_handle(), dialled->host());
}

TlsStream::~TlsStream() = default;

void TlsStream::handshake(std::function<void(error_code)> done) {
  const auto role = is_dialler_ ? ssl::stream_base::client : ssl::stream_base::server;
  engine_->stream.async_handshake(role, [this, done = std::move(done)](error_code error) {
    if (!error && security() == Security::secret && SSL_session_reused(engine_->stream.native_handle()) != 1) {
      error.assign(static_cast<int>(ERR_PACK(ERR_LIB_SSL, 0, SSL_R_PSK_IDENTITY_NOT_FOUND)),
                   asio::error::get_ssl_category());
    }
    if (!is_dialler_ && reason_of(error) == SSL_R_WRONG_VERSION_NUMBER) {
      error_code ignored;
      engine_->stream.next_layer().write_some(asio::buffer(alert), ignored);
    }
    done(error);
  });
}

void TlsStream::read_some(std::span<std::byte> space, Handler done) {
  engine_->stream.async_read_some(asio::buffer(space.data(), space.size()), std::move(done));
}

void TlsStream::write_some(std::span<const ByteView> pieces, Handler done) {
  // Each call makes one record and one system call, so small pieces are gathered first.
  ByteView bytes = pieces.front();
  if (bytes.size() < record_size && pieces.size() > 1) {
    std::vector<std::byte>& record = engine_->record;
    record.clear();
    for (const ByteView piece : pieces) {
      const ByteView part = piece.first(std::min(piece.size(), record_size - record.size()));
      record.insert(record.end(), part.begin(), part.end());
    }
    bytes = record;
  }
  engine_->stream.async_write_some(asio::buffer(bytes.data(), bytes.size()), std::move(done));
}

std::string TlsStream::verified_subject() const {
  const X509* certificate = SSL_get0_peer_certificate(engine_->stream.native_handle());
  if (certificate == nullptr) return {};
  const std::unique_ptr<BIO, decltype(&BIO_free)> text(BIO_new(BIO_s_mem()), BIO_free);
  X509_NAME_print_ex(text.get(), X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253 & ~ASN1_STRFLGS_ESC_MSB);
  char* data = nullptr;
  const auto size = static_cast<std::size_t>(BIO_get_mem_data(text.get(), &data));
  return {data, size};
}

std::optional<RpcError> TlsStream::explain(error_code error) const {
  const int reason = reason_of(error);
  if (reason == 0) return std::nullopt;
  const bool has_secret = security() == Security::secret;
  const std::string_view ours = has_secret ? "a secret" : "certificates";
  const std::string cause = [&]() -> std::string {
    switch (reason) {
      case SSL_R_WRONG_VERSION_NUMBER:
      case SSL_R_HTTP_REQUEST:
        return fmt::format("the peer does not use TLS, and this env has {}; give both the same", ours);
      case SSL_R_DECRYPTION_FAILED_OR_BAD_RECORD_MAC:
      case SSL_R_SSLV3_ALERT_BAD_RECORD_MAC:
        return "bytes were changed in transit";
      case SSL_R_CERTIFICATE_VERIFY_FAILED:
        if (has_secret) return "the peer shows a certificate, and this env has a secret; give both the same";
        return fmt::format("the peer's certificate is not accepted: {}",
                           X509_verify_cert_error_string(SSL_get_verify_result(engine_->stream.native_handle())));
      case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
        return "the peer shows no certificate, and this env requires one (spark.ssl.rpc.needClientAuth)";
      case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
        return "the peer requires a certificate, and this env has none (spark.ssl.rpc.certChain)";
      case SSL_R_SSLV3_ALERT_HANDSHAKE_FAILURE:
        if (!has_secret)
          return "the peer has no certificate to show: it may have a secret, and this env has certificates";
        [[fallthrough]];
      default:
        return has_secret ? "the peer does not have the same secret"
                          : "the peer does not accept this env's certificate";
    }
  }();
  return RpcError(ErrorCode::refused, fmt::format("{} (TLS: {})", cause, error.message()));
}

}  // namespace rpcenv
