#include "transport/net/socket.h"

#include "serialization/base/names.h"

namespace rpcenv {

int open_socket(const tcp& protocol, const SocketOptions& options, error_code& error) {
  const int descriptor = ::socket(protocol.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  error = descriptor < 0 ? last_error() : error_code();
  const auto set = [&](int level, int option, int value) {
    if (!error && value > 0) ::setsockopt(descriptor, level, option, &value, sizeof value);
  };
  // A listener passes these on to the sockets that it accepts.
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(IPPROTO_TCP, TCP_NOTSENT_LOWAT, 1 << 20);  // What waits in the outbox can still be passed by small messages.
  set(SOL_SOCKET, SO_SNDBUF, options.send_buffer);
  set(SOL_SOCKET, SO_RCVBUF, options.receive_buffer);
  return descriptor;
}

std::vector<tcp::endpoint> resolve(const std::string& host, std::uint16_t port, error_code& error) {
  if (is_numeric_host(host)) return {{asio::ip::make_address(host, error), port}};
  asio::io_context unused;
  std::vector<tcp::endpoint> endpoints;
  // With no flags: the default hides loopback from a machine that has no other address.
  for (const auto& found : tcp::resolver(unused).resolve(host, std::to_string(port), tcp::resolver::flags(), error)) {
    endpoints.push_back(found.endpoint());
  }
  return endpoints;
}

std::optional<RpcAddress> remote_address(const Socket& socket) {
  error_code error;
  const tcp::endpoint remote = socket.remote_endpoint(error);
  if (error) return std::nullopt;
  return RpcAddress(remote.address().to_string(), remote.port());
}

}  // namespace rpcenv
