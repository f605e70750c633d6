#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <rpcenv/peer.h>

#include "dispatcher/runtime/clock.h"

namespace rpcenv {

/// A number below 1 leaves the choice to the system.
struct SocketOptions {
  int send_buffer = 0;
  int receive_buffer = 0;
};

struct ListenOptions {
  std::string host;
  std::uint16_t port = 0;
  int port_retries = 0;
  int backlog = 0;
  /// For errors.
  std::string host_key = {};
  std::string advice_if_taken = {};
};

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

/// A dial of `address` connects to `way` instead, which is such as a tunnel's entrance.
struct Detour {
  RpcAddress address;
  RpcAddress way;
};

struct NetworkOptions {
  std::optional<ListenOptions> listen;  ///< Absent in client mode.
  SocketOptions sockets;
  Duration connect_timeout = {};
  TlsOptions tls;
  std::size_t threads = 1;
  Duration poll = {};
  std::optional<Detour> detour = {};
};

}  // namespace rpcenv
