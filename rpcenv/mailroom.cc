#include "rpcenv/mailroom.h"

#include "rpcenv/hosted_endpoint.h"
#include "rpcenv/work_message.h"
#include "serialization/failure.h"

namespace rpcenv::detail {
namespace {

// A failure is read on the I/O thread, so it must be small.
constexpr std::size_t max_failure_size = 2 * max_failure_text;

class RequestMessage final : public InboxMessage {
 public:
  RequestMessage(Mailroom& mailroom, Arrival request) : mailroom_(mailroom), request_(std::move(request)) {}

  void run(Recipient& recipient, bool more_waiting) override {
    auto& endpoint = static_cast<HostedEndpoint&>(recipient);
    const HandlerScope scope(&endpoint, more_waiting);
    endpoint.handle(request_);
  }
  void drop(const RpcError& why) override { mailroom_.refuse(std::move(request_), why); }

 private:
  Mailroom& mailroom_;
  Arrival request_;
};

RpcError read_failure(const Body& reply) try {
  if (reply.size() > max_failure_size) return {ErrorCode::bad_message, "its failure is too long to read", Ran::maybe};
  return decode_failure(reply);
} catch (...) {
  return {ErrorCode::bad_message,
          concat("its failure cannot be read: ", RpcError::from(std::current_exception()).what()), Ran::maybe};
}

}  // namespace

/// Gathers the messages that go to one inbox in a row, so that they cost one lock and at most one wake-up.
class Mailroom::Batch {
 public:
  /// What becomes of a message that its inbox no longer takes.
  enum class Kind : std::uint8_t { request, endpoint_work, callback };

  explicit Batch(Mailroom& mailroom) : mailroom_(mailroom) {}
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch() { flush(); }

  void add(Inbox& inbox, Kind kind, std::unique_ptr<InboxMessage> message) {
    if (&inbox != inbox_.get() || kind != kind_) {
      flush();
      inbox_ = inbox.shared_from_this();
      kind_ = kind;
    }
    messages_.push(std::move(message));
  }

  void flush() {
    if (messages_.empty() || (kind_ == Kind::request ? inbox_->post(messages_) : inbox_->post_work(messages_))) return;
    if (kind_ == Kind::request) return messages_.drop_all({ErrorCode::endpoint_stopped, "the endpoint has stopped"});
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
  Kind kind_ = Kind::request;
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
  Batch batch(*this);
  std::shared_ptr<Inbox> inbox;
  const std::string* inbox_name = nullptr;
  for (Arrival& arrival : arrivals) {
    if (!arrival.receipt) {
      on_reply(std::move(arrival), batch);
      continue;
    }
    const std::string& name = arrival.receipt.lane();
    if (std::exchange(inbox_name, &name) != &name || !inbox) inbox = dispatcher.find(name);
    if (inbox) {
      batch.add(*inbox, Batch::Kind::request, std::make_unique<RequestMessage>(*this, std::move(arrival)));
    } else if (!stopping_) {
      refuse(std::move(arrival), {ErrorCode::not_found, concat("there is no endpoint named ", quote(name))});
    } else {
      const bool is_local = !link.peer().socket_address();
      refuse(std::move(arrival),
             {is_local ? ErrorCode::env_stopped : ErrorCode::peer_stopped, "its env is shutting down"});
    }
  }
}

void Mailroom::refuse(Arrival request, const RpcError& why) {
  if (request.call != 0) return request.receipt.link().reply(request.call, encode_failure(why), Flush::posted);
  const std::string name = request.receipt.lane();
  dead_letters.add(name, std::move(request.body), why, std::move(request.receipt));
}

void Mailroom::on_reply(Arrival reply, Batch& batch) {
  auto call = pending.take(reply.call);
  if (!call) {
    ++late_replies;
  } else if (is_failure(*reply.body)) {
    fail(*std::move(call), read_failure(*reply.body), batch);
  } else if (const std::uint64_t expected = call->reply_type; expected != 0 && reply.body->type() != expected) {
    const std::string text =
        concat("its reply has type @0x", hexadecimal(reply.body->type()), ", not @0x", hexadecimal(expected));
    fail(*std::move(call), {ErrorCode::bad_message, text, Ran::yes}, batch);
  } else {
    complete(*std::move(call), nullptr, std::move(reply.body), batch);
  }
}

void Mailroom::on_admitted(CallId call) {
  if (auto send = pending.take(call)) succeed(*std::move(send));
}

void Mailroom::succeed(PendingCall send) {
  Batch batch(*this);
  complete(std::move(send), nullptr, nullptr, batch);
}

void Mailroom::on_undelivered(std::string_view lane, Outgoing message, const RpcError& why) {
  if (message.call == 0) return dead_letters.add(lane, std::move(message.body), why);
  if (auto call = pending.take(message.call)) return fail(*std::move(call), why);
  // Its caller was too late to withdraw it, and takes it for sent.
  if (message.kind == Outgoing::Kind::waiting_send) dead_letters.add(lane, std::move(message.body), why);
}

void Mailroom::fail(PendingCall call, const RpcError& why) {
  Batch batch(*this);
  fail(std::move(call), why, batch);
}

void Mailroom::fail(PendingCall call, const RpcError& why, Batch& batch) {
  failed_asks.add(why.code());
  std::exception_ptr error = failure_of(call.kind, *call.route, why);
  complete(std::move(call), std::move(error), nullptr, batch);
}

void Mailroom::complete(PendingCall call, std::exception_ptr error, BodyPtr reply, Batch& batch) {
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
    completion.post(make_work(std::move(finish)));
  } else if (owner != nullptr) {
    batch.add(owner->inbox(), Batch::Kind::endpoint_work, make_message_of(owner, std::move(finish)));
  } else {
    CallbackInbox& inbox = completion.place == Completion::Place::internal ? futures_ : callbacks_;
    batch.add(inbox.inbox(), Batch::Kind::callback, make_message_of(nullptr, std::move(finish)));
  }
}

void Mailroom::discard(MessageQueue& work) {
  auto doomed = std::make_unique<MessageQueue>();
  doomed->append(work);
  callbacks_.post(make_work([doomed = std::move(doomed)] {}));
}

template <typename Event>
void Mailroom::broadcast(Event event) {
  for (const auto& [inbox, recipient] : dispatcher.registrations()) {
    auto& endpoint = static_cast<HostedEndpoint&>(*recipient);
    MessageQueue one(make_message_of(&endpoint, [&endpoint, event] {
      if (RpcEndpoint* started = endpoint.if_started()) event(*started);
    }));
    std::ignore = inbox->post(one);
  }
}

void Mailroom::on_connected(const Peer& peer) {
  warnings.note(concat("connected to ", peer));
  broadcast([peer](RpcEndpoint& endpoint) { endpoint.on_connected(peer); });
}

void Mailroom::on_disconnected(const Peer& peer, const RpcError& why) {
  warnings.note(why.what());
  if (why.code() == ErrorCode::peer_lost)
    broadcast([peer, why](RpcEndpoint& endpoint) { endpoint.on_network_error(peer, why); });
  broadcast([peer, why](RpcEndpoint& endpoint) { endpoint.on_disconnected(peer, why); });
}

void Mailroom::close() {
  futures_.close();
  callbacks_.close();
  dead_letters.close();
  dispatcher.stop();
}

}  // namespace rpcenv::detail
