// Plain blocking sockets on loopback, for playing strangers and broken peers.
#pragma once

#include <string>
#include <string_view>

#include <kj/io.h>

#include <rpcenv/rpc_address.h>

namespace test {

/// Throws if that fails.
void connect_to_loopback(int descriptor, int port);

class Socket {
 public:
  explicit Socket(kj::AutoCloseFd descriptor);
  /// Connects to a port of 127.0.0.1. Throws if that fails.
  explicit Socket(int port);

  int descriptor() const { return descriptor_; }
  /// False if the connection has broken.
  bool write(std::string_view bytes) const;
  /// Empty at the end.
  std::string read_some(std::size_t most = 65536) const;
  std::string read_to_end() const;
  void shut(int how) const;

 private:
  kj::AutoCloseFd descriptor_;
};

/// Holds a port of 127.0.0.1. Until `listen` it refuses connections, and an env may still bind it.
class Port {
 public:
  Port();

  int number() const { return number_; }
  rpcenv::RpcAddress address() const { return {"127.0.0.1", number_}; }
  void listen(int backlog = 128) const;
  /// Throws once `close` has been called.
  Socket accept() const;
  void close() const;

 private:
  kj::AutoCloseFd descriptor_;
  int number_ = 0;
};

}  // namespace test
