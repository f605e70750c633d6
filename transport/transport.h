#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "transport/net/io_threads.h"
#include "transport/net/tls_context.h"
#include "transport/net/transport_client.h"
#include "transport/network_options.h"
#include "transport/peers/peer_table.h"

namespace rpcenv {

class TransportServer;

/// One env's peer table on real sockets, threads and timers. Any thread may call it.
class Transport final : private PeerTableOwner {
 public:
  struct Options {
    TransportOptions protocol;  ///< Its address is filled in from the next three.
    std::optional<ListenOptions> listen;
    std::string advertised_host;
    std::uint16_t advertised_port = 0;  ///< 0 for the port that was bound.
    SocketOptions sockets;
    Duration connect_timeout = {};
    TlsOptions tls;
    std::size_t threads = 1;
    Duration poll = {};
  };

  /// Binds its port, and accepts nothing until `start`.
  Transport(const Options& options, const std::shared_ptr<TransportListener>& listener);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  ~Transport() override;

  void start();
  /// Flushes for at most `limit`, closes everything and ends the threads. Not from one of them.
  void stop(Duration limit);

  const Peer& self() const { return table_.self(); }
  PeerTable& peers() { return table_; }
  TransportContext& context() { return *context_; }
  /// Where to run an `Alarm`, which must be stopped before this is.
  const IoContextPtr& timer_thread() const { return threads_.first(); }

 private:
  void dial(const RpcAddress& address) override;
  void wake_at(TimePoint time) override { alarm_.wake_at(time); }
  void on_drained() override;
  void warn_if_open(const std::string& action);

  const std::string bound_host_;
  const std::unique_ptr<TlsContext> tls_;
  IoThreads threads_;
  const std::unique_ptr<TransportServer> server_;
  const std::shared_ptr<TransportContext> context_;
  PeerTable table_;
  TransportClient client_;
  Alarm alarm_;

  std::atomic<bool> has_warned_ = false;
  std::mutex mutex_;
  std::condition_variable drained_changed_;
  bool drained_ = false;
  bool stopped_ = false;
};

}  // namespace rpcenv
