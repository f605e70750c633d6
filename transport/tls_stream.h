#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include <rpcenv/rpc_error.h>

#include "serialization/body.h"
#include "transport/socket.h"
#include "transport/tls_context.h"

namespace rpcenv {

/// TLS over one socket, which must outlive it. For that socket's I/O thread only.
class TlsStream {
 public:
  using Handler = std::function<void(error_code, std::size_t)>;

  /// `dialled` is absent at the accepting end.
  TlsStream(Socket& socket, TlsContext& context, const std::optional<RpcAddress>& dialled);
  TlsStream(const TlsStream&) = delete;
  TlsStream& operator=(const TlsStream&) = delete;
  ~TlsStream();

  /// Succeeds only once the peer has proved all that the settings ask of it.
  void handshake(std::function<void(error_code)> done);
  void read_some(std::span<std::byte> space, Handler done);
  /// Writes some of `pieces`, whose bytes must stay until then.
  void write_some(std::span<const ByteView> pieces, Handler done);

  Security security() const { return options_.security; }
  /// Empty if the peer showed no certificate.
  std::string verified_subject() const;
  /// `refused`, with what differs between the two sides, if `error` is TLS's own.
  std::optional<RpcError> explain(error_code error) const;

 private:
  struct Engine;
  const TlsOptions& options_;
  const bool is_dialler_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace rpcenv
