#pragma once

#include <string_view>
#include <utility>

#include <boost/asio/awaitable.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>

namespace rpcenv::detail {

/// Carries a worker's connection to its driver through the standard input and output of ssh, so it needs no open port
/// and no TCP forwarding. Each end has one. The bytes go in chunks, each after its length in 4 bytes, big-endian. An
/// empty chunk is the connection's end, so that the pipe can stay open as the worker's lifeline. For one thread.
struct Tunnel {
  /// A worker writes this first, since a login script may have printed anything before it.
  static constexpr std::string_view marker = "\nrpcenv tunnel 1\n";

  /// From the socket to `output`, until either closes.
  boost::asio::awaitable<void> send();
  /// From `input` to the socket, until `input` closes.
  boost::asio::awaitable<void> receive();

  boost::asio::ip::tcp::socket socket;
  boost::asio::posix::stream_descriptor input;
  boost::asio::posix::stream_descriptor output;
};

}  // namespace rpcenv::detail
