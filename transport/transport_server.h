#pragma once

#include <cstdint>

#include <boost/asio/steady_timer.hpp>

#include "transport/io_threads.h"
#include "transport/socket.h"

namespace rpcenv {

class PeerTable;
class TlsContext;
class TransportListener;

/// Listens on one port, on the first I/O thread, and gives each connection to an I/O thread in turn.
class TransportServer {
 public:
  /// Binds, trying the next port only while one is taken. Throws `io_error`, saying what to change.
  TransportServer(IoThreads& threads, const ListenOptions& listen, const SocketOptions& sockets);

  std::uint16_t port() const { return bound_.port(); }
  bool is_on_loopback() const { return bound_.address().is_loopback(); }

  /// Any thread may call these.
  void start(PeerTable& table, TlsContext* tls, TransportListener& listener);
  void stop();

 private:
  error_code bind(const tcp::endpoint& endpoint, const ListenOptions& listen, const SocketOptions& sockets);
  void accept();
  void pause(error_code cause);

  IoThreads& threads_;
  tcp::acceptor acceptor_;
  tcp::endpoint bound_;
  asio::steady_timer pause_;
  PeerTable* table_ = nullptr;
  TlsContext* tls_ = nullptr;
  TransportListener* listener_ = nullptr;
};

}  // namespace rpcenv
