#include "rpcenv/endpoints/arrival_router.h"

#include <algorithm>

#include "rpcenv/calls/call.h"
#include "rpcenv/calls/handler_scope.h"
#include "rpcenv/calls/verifier_requests.h"

namespace rpcenv::detail {
namespace {

class RequestMessage final : public InboxMessage {
 public:
  RequestMessage(HostedEndpoint& endpoint, bool is_progress, Arrival&& request, TimePoint arrived)
      : endpoint_(endpoint), delay_(&endpoint, {is_progress}), request_(std::move(request)), arrived_(arrived) {}

  void run(bool more_waiting) override {
    const HandlerScope scope(&endpoint_, more_waiting);
    request_.credit.set_paused(false);
    endpoint_.handle(request_, arrived_, delay_.get_deleter().is_progress);
  }
  std::uint64_t sender() const override { return static_cast<std::uint64_t>(request_.credit.link().peer().id); }
  bool must_wait(Inbox& inbox) const override {
    Link& link = request_.credit.link();
    if (request_.call == 0 || !link.has_reply_backlog() || request_.credit.lane() == verifier_name) return false;
    return link.must_pause(request_.credit.lane(), [weak = inbox.weak_from_this(), peer = sender()] {
      if (const auto held = weak.lock()) held->resume(peer);
    });
  }
  void on_paused() override { request_.credit.set_paused(true); }
  void prepare() const override { prefetch(request_.body.get(), 128); }
  Arrival take() { return std::move(request_); }

 private:
  HostedEndpoint& endpoint_;
  StopDelay delay_;  // Destroyed after the credit, whose refund may bring the next request.
  Arrival request_;
  TimePoint arrived_;
};

}  // namespace

void ArrivalRouter::on_arrivals(Link& link, std::span<Arrival> arrivals) {
  const auto lane_of = [](const Arrival& arrival) { return arrival.credit ? &arrival.credit.lane() : nullptr; };
  while (!arrivals.empty()) {
    const std::string* lane = lane_of(arrivals.front());
    const auto end = std::ranges::find_if(arrivals, [&](const Arrival& next) { return lane_of(next) != lane; });
    const std::span run(arrivals.begin(), end);
    arrivals = arrivals.subspan(run.size());
    lane == nullptr ? caller_.on_replies(link.peer(), run) : on_requests(link.peer(), run);
  }
}

// All `requests` are for one endpoint.
void ArrivalRouter::on_requests(const Peer& sender, std::span<Arrival> requests) {
  const std::string& name = requests.front().credit.lane();
  const auto endpoint = dispatcher_.find(name, requests.front().credit.recipient());
  const bool is_stopping = caller_.state().is_stopping();
  if (!endpoint) {
    const RpcError why = is_stopping ? shutting_down(sender)
                                     : RpcError(ErrorCode::not_found, "there is no endpoint named " + quote(name));
    for (Arrival& request : requests) dead_letters_.refuse(std::move(request), why);
  } else if (is_stopping && sender.socket_address() && name != verifier_name) {
    // These were in flight when the shutdown began. Asks are refused, since an asker can retry. Sends are handled.
    for (Arrival& request : requests) {
      request.call == 0 ? post(*endpoint, sender, {&request, 1})
                        : dead_letters_.refuse(std::move(request), shutting_down(sender));
    }
  } else {
    post(*endpoint, sender, requests);
  }
}

// Posts all requests with one lock and at most one wake-up.
void ArrivalRouter::post(HostedEndpoint& endpoint, const Peer& sender, std::span<Arrival> requests) {
  endpoint.events().before_message_from(sender);
  const TimePoint time = caller_.now();
  const bool is_progress = endpoint.add_delays(requests.size());
  MessageQueue messages;
  std::size_t bytes = 0;
  for (Arrival& request : requests) {
    bytes += request.credit.cost();
    request.credit.mark_queued();
    messages.push(std::make_unique<RequestMessage>(endpoint, is_progress, std::move(request), time));
  }
  endpoint.meter().on_queued(requests.size(), bytes, time);
  if (endpoint.inbox().post(messages)) return;
  // They have lost a race with a stop.
  const RpcError why = caller_.state().is_stopping()
                           ? shutting_down(sender)
                           : RpcError(ErrorCode::endpoint_stopped, "the endpoint has stopped");
  while (!messages.empty()) dead_letters_.refuse(static_cast<RequestMessage&>(*messages.pop()).take(), why);
}

void ArrivalRouter::on_admitted(CallId call) {
  if (const auto operation = caller_.find(call)) operation->complete();
}

std::shared_ptr<Stream> ArrivalRouter::on_stream_accepted(CallId call) {
  const auto opening = std::dynamic_pointer_cast<Call>(caller_.find(call));
  return opening ? opening->on_accepted() : nullptr;
}

void ArrivalRouter::on_undelivered(std::string_view lane, Outgoing message, const RpcError& why, Reservation charge) {
  if (const auto operation = caller_.find(message.call); operation && operation->fail(why)) return;
  // A waiting send that has already completed was not withdrawn in time, so its caller believes it was sent.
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
  // From then on this env closes the connections itself, which would look like losses.
  if (caller_.state().phase() < EnvState::Phase::stopping) disconnects_.add(peer, why, caller_.now());
  dispatcher_.post_to_all([&](HostedEndpoint& endpoint) { endpoint.events().on_disconnected(peer, why); });
}

}  // namespace rpcenv::detail
