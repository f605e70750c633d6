#pragma once

#include <span>
#include <string>

#include "dispatcher/dispatcher.h"
#include "rpcenv/calls/caller.h"
#include "rpcenv/endpoints/dead_letters.h"
#include "rpcenv/endpoints/hosted_endpoint.h"
#include "rpcenv/stats/disconnect_log.h"

namespace rpcenv::detail {

/// Routes what the transport delivers. Requests and peer events go to endpoints, replies and failures to the caller,
/// and undeliverable sends to the dead letters. Any thread may call it, under the transport's locks.
class ArrivalRouter final : public TransportListener {
 public:
  /// `caller` need not be constructed until the transport starts.
  ArrivalRouter(const Dispatcher<HostedEndpoint>& dispatcher, Caller& caller, DeadLetters& dead_letters,
                DisconnectLog& disconnects, Warnings& warnings)
      : dispatcher_(dispatcher),
        caller_(caller),
        dead_letters_(dead_letters),
        disconnects_(disconnects),
        warnings_(warnings) {}

  void on_arrivals(Link& link, std::span<Arrival> arrivals) override;
  void on_admitted(CallId call) override;
  void on_undelivered(std::string_view lane, Outgoing message, const RpcError& why, Reservation charge) override;
  std::shared_ptr<Stream> on_stream_accepted(CallId call) override;
  void on_connected(const Peer& peer) override;
  void on_disconnected(const Peer& peer, const RpcError& why) override;
  void on_warning(const std::string& text) override { warnings_.log(text); }

 private:
  void on_requests(const Peer& sender, std::span<Arrival> requests);
  void post(HostedEndpoint& endpoint, const Peer& sender, std::span<Arrival> requests);

  const Dispatcher<HostedEndpoint>& dispatcher_;
  Caller& caller_;
  DeadLetters& dead_letters_;
  DisconnectLog& disconnects_;
  Warnings& warnings_;
};

}  // namespace rpcenv::detail
