#pragma once

#include <cstdint>
#include <string>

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

}  // namespace rpcenv
