#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <boost/asio/steady_timer.hpp>

#include "transport/net/io_threads.h"
#include "transport/net/socket.h"

namespace rpcenv {

/// Listens on one port, on the first I/O thread, and gives each connection to an I/O thread in turn.
class TransportServer {
 public:
  using Serve = std::function<void(const IoContextPtr& io, Socket socket)>;
  /// Is told why no connection can be accepted for now, and returns whether it has freed a descriptor.
  using OnShortage = std::function<bool(const std::string& warning)>;

  /// Binds, trying the next port only while one is taken. Throws `io_error`, saying what to change.
  TransportServer(IoThreads& threads, const ListenOptions& listen, const SocketOptions& sockets);

  std::uint16_t port() const { return bound_.port(); }
  bool is_on_loopback() const { return bound_.address().is_loopback(); }

  /// Any thread may call these.
  void start(Serve serve, OnShortage on_shortage);
  void stop();

 private:
  error_code bind(const tcp::endpoint& endpoint, const ListenOptions& listen, const SocketOptions& sockets);
  void accept();
  void pause(error_code cause);

  IoThreads& threads_;
  tcp::acceptor acceptor_;
  tcp::endpoint bound_;
  asio::steady_timer pause_;
  Serve serve_;
  OnShortage on_shortage_;
};

}  // namespace rpcenv
