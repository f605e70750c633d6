#include "rpcenv/mailroom.h"

#include "rpcenv/hosted_endpoint.h"
#include "rpcenv/reserved_names.h"
#include "rpcenv/work_message.h"
#include "serialization/failure.h"
#include "serialization/refusals.h"

namespace rpcenv::detail {
namespace {

// A failure is read on the I/O thread, so it must be small.
constexpr std::size_t max_failure_size = 2 * max_failure_text;

class RequestMessage final : public InboxMessage {
 public:
  RequestMessage(Arrival&& request, TimePoint arrived) : request_(std::move(request)), arrived_(arrived) {}

  void run(Recipient& recipient, bool more_waiting) override {
    auto& endpoint = static_cast<HostedEndpoint&>(recipient);
    const HandlerScope scope(&endpoint, more_waiting);
    if (was_held_) request_.receipt.mark_resumed();
    endpoint.handle(request_, arrived_);
  }
  std::uint64_t sender() const override { return static_cast<std::uint64_t>(request_.receipt.link().peer().id); }
  bool must_wait(Inbox& inbox) const override {
    Link& link = request_.receipt.link();
    if (request_.call == 0 || !link.has_reply_backlog() || request_.receipt.lane() == verifier_name) return false;
    return link.hold(request_.receipt.lane(), [weak = inbox.weak_from_this(), peer = sender()] {
      if (const auto held = weak.lock()) held->resume(peer);
    });
  }
  void on_held() override {
    was_held_ = true;
    request_.receipt.mark_held();
  }
  void prepare() const override { prefetch(request_.body.get(), 128); }
  Arrival take() { return std::move(request_); }

 private:
  Arrival request_;
  TimePoint arrived_;
  bool was_held_ = false;
};

// The work waits until this thread has left the executor, whose owner may destroy it as soon as the work has run.
template <typename Finish>
void post_to_own_executor(Completion& completion, Finish finish) {
  const auto posting = std::make_shared<std::mutex>();
  const std::lock_guard lock(*posting);
  completion.post(make_work([posting, finish = std::move(finish)]() mutable {
    std::unique_lock(*posting).unlock();
    finish();
  }));
}

RpcError read_failure(const Body& reply) try {
  if (reply.size() > max_failure_size) return {ErrorCode::bad_message, "its failure is too long to read", Ran::maybe};
  return decode_failure(reply);
} catch (...) {
  return {ErrorCode::bad_message,
          fmt::format("its failure cannot be read: {}", RpcError::from(std::current_exception()).what()), Ran::maybe};
}

}  // namespace

/// Gathers the completions that go to one inbox in a row, so that they cost one lock and at most one wake-up.
class Mailroom::Batch {
 public:
  /// What becomes of a completion that its inbox no longer takes: an endpoint's is destroyed, and any other still runs.
  enum class Kind : std::uint8_t { endpoint_work, callback };

  explicit Batch(Mailroom& mailroom) : mailroom_(mailroom) {}
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  // If even the side thread is refused, a late callback is destroyed unrun.
  ~Batch() {
    try {
      flush();
    } catch (const std::exception&) {
    }
  }

  void add(Inbox& inbox, Kind kind, std::unique_ptr<InboxMessage> message) {
    if (&inbox != inbox_.get()) {
      flush();
      inbox_ = inbox.shared_from_this();
      kind_ = kind;
    }
    messages_.push(std::move(message));
  }

  void flush() {
    if (messages_.empty() || inbox_->post_work(messages_)) return;
    if (kind_ == Kind::endpoint_work) return mailroom_.discard(messages_);
    while (!messages_.empty()) {
      mailroom_.side_thread->post(make_work([late = messages_.pop()] {
        struct final : Recipient {
          void report(const std::exception_ptr& /*thrown*/) noexcept override {}
        } nobody;
        late->run(nobody, false);
      }));
    }
  }

 private:
  Mailroom& mailroom_;
  std::shared_ptr<Inbox> inbox_;
  Kind kind_ = Kind::callback;
  MessageQueue messages_;
};

Mailroom::Mailroom(const std::string& env_name, const Dispatcher::Options& options)
    : warnings(env_name),
      dispatcher(options),
      dead_letters(dispatcher.shared_loop(), warnings),
      internal_loop_(dispatcher.start_loop("rpcenv-internal", 1)),
      callbacks_(Inbox::Concurrency::concurrent, dispatcher.shared_loop(), warnings),
      futures_(Inbox::Concurrency::serial, internal_loop_, warnings) {}

Mailroom::~Mailroom() { dispatcher.stop(); }

void Mailroom::on_arrivals(Link& link, std::span<Arrival> arrivals) {
  const auto lane_of = [](const Arrival& arrival) { return arrival.receipt ? &arrival.receipt.lane() : nullptr; };
  while (!arrivals.empty()) {
    const std::string* lane = lane_of(arrivals.front());
    const auto end = std::ranges::find_if(arrivals, [&](const Arrival& next) { return lane_of(next) != lane; });
    const std::span run(arrivals.begin(), end);
    arrivals = arrivals.subspan(run.size());
    lane == nullptr ? on_replies(link.peer(), run) : on_requests(run);
  }
}

// They are for one endpoint, and cost one lock and at most one wake-up.
void Mailroom::on_requests(std::span<Arrival> requests) {
  const Receipt& first = requests.front().receipt;
  const auto endpoint = std::static_pointer_cast<HostedEndpoint>(dispatcher.find_recipient(first.lane()));
  if (!endpoint) {
    const ErrorCode stopped = first.link().peer().socket_address() ? ErrorCode::peer_stopped : ErrorCode::env_stopped;
    const RpcError why = stopping_
                             ? RpcError(stopped, "its env is shutting down")
                             : RpcError(ErrorCode::not_found, "there is no endpoint named " + quote(first.lane()));
    for (Arrival& request : requests) refuse(std::move(request), why);
    return;
  }
  endpoint->events().before_message_from(first.link().peer());
  const TimePoint time = now();
  MessageQueue messages;
  std::size_t bytes = 0;
  for (Arrival& request : requests) {
    bytes += request.receipt.cost();
    request.receipt.mark_queued();
    persist([&] { messages.push(std::make_unique<RequestMessage>(std::move(request), time)); });
  }
  if (endpoint->inbox().post(messages)) return endpoint->meter().on_queued(requests.size(), bytes, time);
  while (!messages.empty()) {
    refuse(static_cast<RequestMessage&>(*messages.pop()).take(),
           {ErrorCode::endpoint_stopped, "the endpoint has stopped"});
  }
}

void Mailroom::on_replies(const Peer& sender, std::span<Arrival> replies) {
  Batch batch(*this);
  for (Arrival& reply : replies) on_reply(sender, std::move(reply), batch);
}

void Mailroom::refuse(Arrival request, const RpcError& why) {
  if (request.call != 0) return request.receipt.link().reply(request.call, encode_failure(why), Flush::posted);
  const std::string name = request.receipt.lane();
  dead_letters.add(name, std::move(request.body), why, std::move(request.receipt));
}

void Mailroom::on_reply(const Peer& sender, Arrival reply, Batch& batch) {
  auto call = pending.take(reply.call);
  if (call && call->owner) call->owner->events().before_message_from(sender);
  if (!call) {
    ++late_replies;
  } else if (is_failure(*reply.body)) {
    fail(*std::move(call), read_failure(*reply.body), batch);
  } else if (const std::uint64_t expected = call->reply_type; expected != 0 && reply.body->type() != expected) {
    const std::string text =
        fmt::format("its reply has type @0x{}, not @0x{}", hexadecimal(reply.body->type()), hexadecimal(expected));
    fail(*std::move(call), {ErrorCode::bad_message, text, Ran::yes}, batch);
  } else {
    complete(*std::move(call), nullptr, std::move(reply.body), batch);
  }
}

void Mailroom::on_admitted(CallId call) {
  if (auto send = pending.take(call)) succeed(*std::move(send));
}

void Mailroom::succeed(OutgoingCall send) {
  Batch batch(*this);
  complete(std::move(send), nullptr, nullptr, batch);
}

void Mailroom::on_undelivered(std::string_view lane, Outgoing message, const RpcError& why, OutboxCharge charge) {
  if (message.call == 0) return dead_letters.add(lane, std::move(message.body), why, {}, std::move(charge));
  if (auto call = pending.take(message.call)) return fail(*std::move(call), why);
  // Its caller was too late to withdraw it, and takes it for sent.
  if (message.kind == Outgoing::Kind::waiting_send) dead_letters.add(lane, std::move(message.body), why);
}

void Mailroom::fail(OutgoingCall call, const RpcError& why) {
  Batch batch(*this);
  fail(std::move(call), why, batch);
}

void Mailroom::fail(OutgoingCall call, const RpcError& why, Batch& batch) {
  if (call.kind != CallKind::reply) failed_asks.add(why.code());
  std::exception_ptr error = failure_of(call.kind, *call.route, why);
  complete(std::move(call), std::move(error), nullptr, batch);
}

void Mailroom::complete(OutgoingCall call, std::exception_ptr error, BodyPtr reply, Batch& batch) {
  Completion& completion = *call.completion;
  if (completion.place == Completion::Place::at_once) return completion.invoke(std::move(error), std::move(reply));

  HostedEndpoint* const owner = call.owner.get();
  // An executor that is not run must not hold up its endpoint's stop.
  const auto owner_until_posted = completion.place == Completion::Place::own_executor ? std::move(call.owner) : nullptr;
  auto finish = [call = std::move(call), error = std::move(error), reply = std::move(reply)]() mutable {
    if (reply) error = check_reply(call.kind, *call.route, *reply);
    if (error) reply.reset();
    call.completion->invoke(std::move(error), std::move(reply));
  };
  if (completion.place == Completion::Place::own_executor) {
    batch.flush();
    post_to_own_executor(completion, std::move(finish));
  } else if (owner != nullptr) {
    batch.add(owner->inbox(), Batch::Kind::endpoint_work, make_work_message(owner, std::move(finish)));
  } else {
    CallbackInbox& inbox = completion.place == Completion::Place::internal ? futures_ : callbacks_;
    batch.add(inbox.inbox(), Batch::Kind::callback, make_work_message(nullptr, std::move(finish)));
  }
}

void Mailroom::discard(MessageQueue& work) {
  auto doomed = std::make_unique<MessageQueue>();
  doomed->append(work);
  callbacks_.post(make_work([doomed = std::move(doomed)] {}));
}

void Mailroom::on_connected(const Peer& peer) {
  warnings.note_lazily([&] { return "connected to " + to_string(peer); });
  for (const auto& [inbox, recipient] : dispatcher.registrations())
    static_cast<HostedEndpoint&>(*recipient).events().on_connected(peer);
}

void Mailroom::on_disconnected(const Peer& peer, const RpcError& why) {
  warnings.note_lazily([&] { return why.what(); });
  for (const auto& [inbox, recipient] : dispatcher.registrations())
    static_cast<HostedEndpoint&>(*recipient).events().on_disconnected(peer, why);
}

void Mailroom::close() {
  closed_ = true;
  futures_.close();
  callbacks_.close();
  dead_letters.close();
  dispatcher.stop();
}

}  // namespace rpcenv::detail
