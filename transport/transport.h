#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "dispatcher/runtime/runtime.h"
#include "transport/network.h"
#include "transport/peers/peer_table.h"

namespace rpcenv {

/// One env's peer table on its network, and the order in which they start and stop. Any thread may call it.
class Transport final : private PeerTableOwner {
 public:
  /// It accepts nothing until `start`.
  Transport(const std::shared_ptr<Runtime>& runtime, std::unique_ptr<Network> network, TransportOptions options,
            std::shared_ptr<TransportListener> listener);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  ~Transport() override { stop("its start has failed"); }

  void start() { network_->start(table_); }
  // The steps of a shutdown, in order.

  /// Stops listening, and asks each peer to send no more requests. This env's own still go out.
  void leave();
  /// Takes no more requests, and closes each connection once all for it is written.
  void drain();
  /// Whether they have all closed by `limit`.
  bool await_drained(TimePoint limit);
  /// Gives up what is left for that `cause`, closes everything and ends the I/O threads. Not from one of them.
  void stop(std::string_view cause);

  const Peer& self() const { return table_.self(); }
  PeerTable& peers() { return table_; }
  TransportContext& context() { return *context_; }
  Network& network() const { return *network_; }

 private:
  void dial(const RpcAddress& address) override { network_->dial(address); }
  void wake_at(TimePoint time) override { alarm_->wake_at(time); }
  void on_drained() override;

  const std::unique_ptr<Network> network_;
  const std::shared_ptr<TransportContext> context_;
  PeerTable table_;
  const std::unique_ptr<Alarm> alarm_;

  std::mutex mutex_;
  Condition drained_changed_;
  bool drained_ = false;
  bool stopped_ = false;
};

}  // namespace rpcenv
