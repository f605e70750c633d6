// Sockets that child processes do not inherit, as Asio's own would be.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <optional>
#include <vector>

#include <boost/asio/ip/tcp.hpp>

#include <rpcenv/rpc_address.h>

#include "transport/net/io_context.h"
#include "transport/network_options.h"

namespace rpcenv {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using Socket = asio::basic_stream_socket<tcp, asio::io_context::executor_type>;

/// A non-blocking descriptor with `options` set, or -1 with `error`.
int open_socket(const tcp& protocol, const SocketOptions& options, error_code& error);

/// Gives `descriptor` to an Asio socket or acceptor, or else closes it.
template <typename Owner>
void adopt(Owner& owner, const tcp& protocol, int descriptor, error_code& error) {
  owner.assign(protocol, descriptor, error);
  if (error) ::close(descriptor);
}

/// Closes an Asio socket or acceptor, and ends its connection even if a forked child has a copy of the descriptor.
template <typename Owner>
void close_for_all(Owner& owner) {
  if (!owner.is_open()) return;
  error_code ignored;
  const int descriptor = owner.release(ignored);  // Unlike `close`, this takes it out of epoll.
  ::shutdown(descriptor, SHUT_RDWR);
  ::close(descriptor);
}

/// Blocks if `host` is a name.
std::vector<tcp::endpoint> resolve(const std::string& host, std::uint16_t port, error_code& error);

std::optional<RpcAddress> remote_address(const Socket& socket);

inline error_code last_error() { return {errno, boost::system::system_category()}; }

}  // namespace rpcenv
