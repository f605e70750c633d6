#pragma once

#include <memory>
#include <mutex>
#include <unordered_set>

#include <rpcenv/rpc_address.h>

#include "transport/net/io_threads.h"
#include "transport/network_options.h"

namespace rpcenv {

class PeerTable;
class TlsContext;

/// Resolves and connects, each dial by itself, so that a slow name or a silent host delays no other.
/// Any thread may call it; `mutex_` guards the members that change.
class TransportClient {
 public:
  TransportClient(IoThreads& threads, PeerTable& table, TlsContext* tls, const SocketOptions& sockets, Duration timeout)
      : threads_(threads), table_(table), tls_(tls), sockets_(sockets), timeout_(timeout) {}

  /// Connects to `way`, as a connection to `address`. Tells the table how it ends.
  void dial(const RpcAddress& address, const RpcAddress& way);
  /// Gives up every dial, now and later, without waiting for a resolver.
  void stop();

 private:
  class Dial;

  IoThreads& threads_;
  PeerTable& table_;
  TlsContext* const tls_;
  const SocketOptions sockets_;
  const Duration timeout_;
  std::mutex mutex_;
  std::unordered_set<std::shared_ptr<Dial>> dials_;
  bool stopped_ = false;
};

}  // namespace rpcenv
