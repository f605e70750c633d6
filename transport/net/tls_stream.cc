#include "transport/net/tls_stream.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <new>

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "serialization/base/names.h"
#include "serialization/base/text.h"
#include "transport/net/openssl_sharing.h"

namespace rpcenv {
namespace {

constexpr std::size_t record_size = std::size_t{16} << 10U;
// Enough to make a system call worth while, and little enough that the peer decrypts while we encrypt the next.
constexpr std::size_t bytes_per_write = 4 * record_size;
// A fatal protocol_version alert. OpenSSL sends none to a peer that does not speak TLS, which would be left to guess.
constexpr std::array<unsigned char, 7> alert = {0x15, 0x03, 0x03, 0x00, 0x02, 0x02, 0x46};

// What OpenSSL makes of our magic bytes differs by version.
bool is_not_tls(int reason) { return reason == SSL_R_WRONG_VERSION_NUMBER || reason == SSL_R_PACKET_LENGTH_TOO_LONG; }

void name_the_server(SSL* connection, std::string host) {
  if (is_numeric_host(host)) {
    X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(connection), host.substr(0, host.find('%')).c_str());
    return;
  }
  SSL_set_hostflags(connection, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
  if (host.ends_with('.')) host.pop_back();  // Neither a certificate nor SNI has that dot.
  if (SSL_set1_host(connection, host.c_str()) != 1 || SSL_set_tlsext_host_name(connection, host.c_str()) != 1) {
    throw std::bad_alloc();
  }
}

}  // namespace

TlsStream::TlsStream(TlsContext& context, const std::optional<RpcAddress>& dialled)
    : options_(context.options()), is_dialler_(dialled), ssl_(SSL_new(context.material().get()), SSL_free) {
  BIO* const bio = ssl_ ? make_bio() : nullptr;
  if (bio == nullptr) throw std::bad_alloc();
  SSL_set_bio(ssl_.get(), bio, bio);
  is_dialler_ ? SSL_set_connect_state(ssl_.get()) : SSL_set_accept_state(ssl_.get());
  // With a secret the trust store is empty, so a server that offers a certificate in its place fails.
  if (is_dialler_ || options_.need_client_certificate) {
    SSL_set_verify(ssl_.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }
  if (dialled) name_the_server(ssl_.get(), dialled->host());
}

// OpenSSL reads from `input_`, and writes to `output_`.
BIO* TlsStream::make_bio() {
  static BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "rpcenv");
    if (made == nullptr) throw std::bad_alloc();
    BIO_meth_set_read_ex(made, [](BIO* bio, char* space, std::size_t room, std::size_t* size) {
      ByteView* const input = static_cast<TlsStream*>(BIO_get_data(bio))->input_;
      BIO_set_retry_read(bio);
      if (input == nullptr || input->empty()) return 0;
      *size = std::min(room, input->size());
      std::memcpy(space, input->data(), *size);
      *input = input->subspan(*size);
      return 1;
    });
    BIO_meth_set_write_ex(made, [](BIO* bio, const char* data, std::size_t size, std::size_t* taken) noexcept {
      std::vector<std::byte>& output = static_cast<TlsStream*>(BIO_get_data(bio))->output_;
      const auto* bytes = reinterpret_cast<const std::byte*>(data);
      BIO_clear_retry_flags(bio);
      output.insert(output.end(), bytes, bytes + size);
      *taken = size;
      return 1;
    });
    BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  BIO* const bio = BIO_new(method);
  if (bio == nullptr) return nullptr;
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  return bio;
}

bool TlsStream::handshake(ByteView& input) {
  const OwnErrorQueue errors;
  input_ = &input;
  const int result = SSL_do_handshake(ssl_.get());
  input_ = nullptr;
  if (result != 1) {
    check_needs_input(result);
    return false;
  }
  if (security() == Security::secret && SSL_session_reused(ssl_.get()) != 1) {
    fail(ERR_PACK(ERR_LIB_SSL, 0, SSL_R_PSK_IDENTITY_NOT_FOUND));
  }
  state_ = State::open;
  return true;
}

std::size_t TlsStream::decrypt(ByteView& input, std::span<std::byte> space) {
  if (input.empty() && SSL_pending(ssl_.get()) == 0) return 0;
  const OwnErrorQueue errors;
  input_ = &input;
  std::size_t size = 0;
  const int result = SSL_read_ex(ssl_.get(), space.data(), space.size(), &size);
  input_ = nullptr;
  if (result != 1) check_needs_input(result);
  ++records_under_key_;
  return size;
}

void TlsStream::encrypt(WriteBatch& plain) {
  const OwnErrorQueue errors;
  if (records_under_key_ >= options_.records_per_key) {
    SSL_key_update(ssl_.get(), SSL_KEY_UPDATE_REQUESTED);
    records_under_key_ = 0;
  }
  for (std::size_t done = 0; done < bytes_per_write && !plain.empty();) {
    std::array<ByteView, 16> pieces;
    const std::size_t count = plain.peek(pieces);
    ByteView record = pieces[0].first(std::min(pieces[0].size(), record_size));
    // Small pieces share a record.
    std::array<std::byte, record_size> gathered;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    if (record.size() < record_size && count > 1) {
      std::size_t size = 0;
      for (const ByteView piece : std::span(pieces).first(count)) {
        const ByteView part = piece.first(std::min(piece.size(), record_size - size));
        std::memcpy(gathered.data() + size, part.data(), part.size());
        size += part.size();
      }
      record = ByteView(gathered).first(size);
    }
    encrypt_record(record);
    plain.consume(record.size());
    done += record.size();
  }
}

void TlsStream::encrypt_record(ByteView plain) {
  std::size_t taken = 0;
  if (SSL_write_ex(ssl_.get(), plain.data(), plain.size(), &taken) != 1) fail(ERR_get_error());
  records_.push_back({output_.size(), plain.size()});
  ++records_under_key_;
}

void TlsStream::close() {
  if (state_ != State::open) return;
  state_ = State::closed;
  const OwnErrorQueue errors;
  SSL_shutdown(ssl_.get());
}

std::size_t TlsStream::on_written(std::size_t bytes) {
  output_written_ += bytes;
  std::size_t plain = 0;
  for (; records_written_ < records_.size() && records_[records_written_].end <= output_written_; ++records_written_) {
    plain += records_[records_written_].plain_size;
  }
  if (output_written_ == output_.size()) {
    output_.clear();
    records_.clear();
    output_written_ = records_written_ = 0;
  }
  return plain;
}

void TlsStream::shrink() {
  if (output_.empty()) output_ = std::vector<std::byte>();
}

std::string TlsStream::verified_subject() const {
  const X509* certificate = SSL_get0_peer_certificate(ssl_.get());
  if (certificate == nullptr) return {};
  const std::unique_ptr<BIO, decltype(&BIO_free)> text(BIO_new(BIO_s_mem()), BIO_free);
  X509_NAME_print_ex(text.get(), X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253 & ~ASN1_STRFLGS_ESC_MSB);
  char* data = nullptr;
  const auto size = static_cast<std::size_t>(BIO_get_mem_data(text.get(), &data));
  return {data, size};
}

void TlsStream::check_needs_input(int result) {
  const int kind = SSL_get_error(ssl_.get(), result);
  if (kind == SSL_ERROR_ZERO_RETURN) throw RpcError(ErrorCode::peer_lost, "the connection closed");
  if (kind != SSL_ERROR_WANT_READ) fail(ERR_get_error());
}

void TlsStream::fail(unsigned long error) {
  const int reason = ERR_GET_REASON(error);
  const bool is_plain_peer = std::exchange(state_, State::failed) == State::handshake && is_not_tls(reason);
  if (is_plain_peer && !is_dialler_) {
    const ByteView bytes = std::as_bytes(std::span(alert));
    output_.insert(output_.end(), bytes.begin(), bytes.end());
  }
  if (reason == ERR_R_MALLOC_FAILURE) throw std::bad_alloc();
  const char* words = ERR_reason_error_string(error);
  throw RpcError(ErrorCode::refused,
                 fmt::format("{} (TLS: {})", explain(is_plain_peer ? SSL_R_WRONG_VERSION_NUMBER : reason),
                             words == nullptr ? "?" : words));
}

std::string TlsStream::explain(int reason) const {
  const bool has_secret = security() == Security::secret;
  const std::string_view ours = has_secret ? "a secret" : "certificates";
  switch (reason) {
    case SSL_R_WRONG_VERSION_NUMBER:
    case SSL_R_HTTP_REQUEST:
      return fmt::format("the peer does not use TLS, and this env has {}; give both the same", ours);
    case SSL_R_DECRYPTION_FAILED_OR_BAD_RECORD_MAC:
    case SSL_R_PACKET_LENGTH_TOO_LONG:
    case SSL_R_SSLV3_ALERT_BAD_RECORD_MAC:
      return "bytes were changed in transit";
    case SSL_R_CERTIFICATE_VERIFY_FAILED:
      if (has_secret) return "the peer shows a certificate, and this env has a secret; give both the same";
      return fmt::format("the peer's certificate is not accepted: {}",
                         X509_verify_cert_error_string(SSL_get_verify_result(ssl_.get())));
    case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
      return "the peer shows no certificate, and this env requires one (spark.ssl.rpc.needClientAuth)";
    case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
      return "the peer requires a certificate, and this env has none (spark.ssl.rpc.certChain)";
    case SSL_R_SSLV3_ALERT_HANDSHAKE_FAILURE:
      if (!has_secret)
        return "the peer has no certificate to show: it may have a secret, and this env has certificates";
      [[fallthrough]];
    default:
      return has_secret ? "the peer does not have the same secret" : "the peer does not accept this env's certificate";
  }
}

}  // namespace rpcenv
