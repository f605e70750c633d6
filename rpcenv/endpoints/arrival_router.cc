#include "rpcenv/endpoints/arrival_router.h"

#include <algorithm>

#include "rpcenv/calls/handler_scope.h"
#include "rpcenv/endpoints/reserved_names.h"
#include "serialization/base/refusals.h"

namespace rpcenv::detail {
namespace {

class RequestMessage final : public InboxMessage {
 public:
  RequestMessage(HostedEndpoint& endpoint, Arrival&& request, TimePoint arrived)
      : endpoint_(endpoint), request_(std::move(request)), arrived_(arrived) {}

  void run(bool more_waiting) override {
    const HandlerScope scope(&endpoint_, more_waiting);
    request_.receipt.mark_started();
    endpoint_.handle(request_, arrived_);
  }
  std::uint64_t sender() const override { return static_cast<std::uint64_t>(request_.receipt.link().peer().id); }
  bool must_wait(Inbox& inbox) const override {
    Link& link = request_.receipt.link();
    if (request_.call == 0 || !link.has_reply_backlog() || request_.receipt.lane() == verifier_name) return false;
    return link.hold(request_.receipt.lane(), [weak = inbox.weak_from_this(), peer = sender()] {
      if (const auto held = weak.lock()) held->resume(peer);
    });
  }
  void on_held() override { request_.receipt.mark_held(); }
  void prepare() const override { prefetch(request_.body.get(), 128); }
  Arrival take() { return std::move(request_); }

 private:
  HostedEndpoint& endpoint_;
  Arrival request_;
  TimePoint arrived_;
};

}  // namespace

void ArrivalRouter::on_arrivals(Link& link, std::span<Arrival> arrivals) {
  const auto lane_of = [](const Arrival& arrival) { return arrival.receipt ? &arrival.receipt.lane() : nullptr; };
  while (!arrivals.empty()) {
    const std::string* lane = lane_of(arrivals.front());
    const auto end = std::ranges::find_if(arrivals, [&](const Arrival& next) { return lane_of(next) != lane; });
    const std::span run(arrivals.begin(), end);
    arrivals = arrivals.subspan(run.size());
    lane == nullptr ? caller_.on_replies(link.peer(), run) : on_requests(link.peer(), run);
  }
}

// They are for one endpoint, and cost one lock and at most one wake-up.
void ArrivalRouter::on_requests(const Peer& sender, std::span<Arrival> requests) {
  using Posted = Dispatcher<HostedEndpoint>::Posted;
  const std::string& name = requests.front().receipt.lane();
  MessageQueue messages;
  const Posted posted = dispatcher_.post(
      name, requests.front().receipt.recipient(), messages, [&](HostedEndpoint& endpoint, MessageQueue& made) {
        endpoint.events().before_message_from(sender);
        const TimePoint time = caller_.now();
        std::size_t bytes = 0;
        for (Arrival& request : requests) {
          bytes += request.receipt.cost();
          request.receipt.mark_queued();
          persist([&] { made.push(std::make_unique<RequestMessage>(endpoint, std::move(request), time)); });
        }
        endpoint.meter().on_queued(requests.size(), bytes, time);
      });
  if (posted == Posted::no_such_name) {
    const RpcError why = no_endpoint(sender, name);
    for (Arrival& request : requests) dead_letters_.refuse(std::move(request), why);
  }
  if (messages.empty()) return;
  // They have lost a race with a stop. If that is a shutdown's, they end as they would have a moment later.
  const RpcError why = caller_.state().is_stopping()
                           ? no_endpoint(sender, name)
                           : RpcError(ErrorCode::endpoint_stopped, "the endpoint has stopped");
  while (!messages.empty()) dead_letters_.refuse(static_cast<RequestMessage&>(*messages.pop()).take(), why);
}

RpcError ArrivalRouter::no_endpoint(const Peer& sender, std::string_view name) const {
  if (!caller_.state().is_stopping()) return {ErrorCode::not_found, "there is no endpoint named " + quote(name)};
  return {sender.socket_address() ? ErrorCode::peer_stopped : ErrorCode::env_stopped, "its env is shutting down"};
}

void ArrivalRouter::on_undelivered(std::string_view lane, Outgoing message, const RpcError& why, OutboxCharge charge) {
  if (message.call != 0 && caller_.on_undelivered(message.call, why)) return;
  // A waiting send that is decided already was too late to be withdrawn, so its caller takes it for sent.
  if (message.call == 0 || message.kind == Outgoing::Kind::waiting_send) {
    dead_letters_.add(lane, std::move(message.body), message.headers, why, {}, std::move(charge));
  }
}

void ArrivalRouter::on_connected(const Peer& peer) {
  warnings_.note_lazily([&] { return "connected to " + to_string(peer); });
  dispatcher_.post_to_all([&](HostedEndpoint& endpoint) { endpoint.events().on_connected(peer); });
}

void ArrivalRouter::on_disconnected(const Peer& peer, const RpcError& why) {
  warnings_.note_lazily([&] { return why.what(); });
  disconnects_.add(peer, why, caller_.now());
  dispatcher_.post_to_all([&](HostedEndpoint& endpoint) { endpoint.events().on_disconnected(peer, why); });
}

}  // namespace rpcenv::detail
