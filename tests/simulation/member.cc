#include "tests/simulation/member.h"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "tests/support/test.capnp.h"

namespace simulation {

namespace asio = boost::asio;
using Body = rpcenv::Message<rpcenv::Bytes>;
using rpcenv::Peer;

std::size_t host_of(const Peer& peer) { return static_cast<std::size_t>(peer.name().front() - 'a'); }

rpcenv::RpcEndpointRef make_ref(rpcenv::RpcEnv& env, std::string_view name, rpcenv::PeerId peer,
                                const std::optional<rpcenv::RpcAddress>& address) {
  const auto message = rpcenv::make_message<test::Introduce>([&](test::Introduce::Builder introduce) {
    auto ref = introduce.initRef();
    ref.setName(std::string(name));
    ref.setPeer(static_cast<std::uint64_t>(peer));
    ref.setHost(address ? address->host() : "");
    ref.setPort(address ? address->port() : 0);
  });
  return env.ref(message->getRef());
}

void CheckedEndpoint::on_stop() {
  ledger_->check(std::exchange(phase_, Phase::stopped) == Phase::waiting, "life: on_stop is out of turn");
}

void CheckedEndpoint::on_connected(const Peer& peer) {
  ++connects_;
  ledger_->check(!std::exchange(connected_[peer.id], true), "events: {} has connected twice", peer.name());
}

void CheckedEndpoint::on_disconnected(const Peer& peer, const RpcError& /*why*/) {
  ledger_->check(std::exchange(connected_[peer.id], false), "events: {} has disconnected, and was not connected",
                 peer.name());
}

std::size_t CheckedEndpoint::handle(const Body& message, const Peer& sender) {
  ledger_->check(serial_of(message).has_value(), "bytes: a message is damaged");
  const std::size_t serial = serial_of(message).value();
  const Entry& entry = (*ledger_)[serial];
  ledger_->on_handled(serial);
  ledger_->check(phase_ == Phase::waiting,
                 "life: message {} is handled before the start, after the stop, or beside another", serial);
  ledger_->check(sender == env().self() || is_connected_to(sender.id),
                 "events: message {} comes while its peer is not connected", serial);
  const auto [last, is_first] = last_serials_.try_emplace({sender.id, entry.by_alias}, serial);
  ledger_->check(is_first || last->second < serial, "order: message {} comes after {}", serial, last->second);
  last->second = serial;
  if (entry.work == Duration::zero()) return serial;

  phase_ = Phase::handling;
  try {
    env().sleep_sync(entry.work);
  } catch (const RpcError&) {  // The env is ending, and the work with it.
  }
  phase_ = Phase::waiting;
  return serial;
}

Service::Service(rpcenv::RpcEnv& env, std::shared_ptr<Ledger> ledger) : CheckedEndpoint(env, std::move(ledger)) {
  receive("work", [this](const Body& message, const Peer& sender) { handle(message, sender); });
  receive_and_reply("work", [this](const Body& request, const Call& call) {
    ledger_->check(!call.is_cancelled(), "deadlines travel: an ask starts that is known to have ended");
    const Duration left = call.time_left();
    const std::size_t serial = handle(request, call.sender());
    ledger_->check(left <= (*ledger_)[serial].timeout, "deadlines travel: ask {} has more time than it was given",
                   serial);
    answer(serial, call);
  });
}

void Service::answer(std::size_t serial, const Call& call) {
  const Entry& entry = (*ledger_)[serial];
  switch (entry.answer) {
    case Answer::reply:
      return call.reply(make_body("", serial, entry.reply_size));
    case Answer::reply_and_send:
      call.reply(make_body("", serial, entry.reply_size));
      return void(
          make_ref(env(), "client", call.sender().id, std::nullopt).try_send(make_body("follow-up", serial, 0)));
    case Answer::reply_when_room:
    case Answer::reply_later:
      return spawn(reply_after_a_while(serial, call));
    case Answer::fail:
      throw std::runtime_error("as planned");
    case Answer::drop:
      return;
  }
}

asio::awaitable<void> Service::reply_after_a_while(std::size_t serial, Call call) {
  const Entry& entry = (*ledger_)[serial];
  const Body reply = make_body("", serial, entry.reply_size);
  co_await env().sleep(1ms * (serial % 20), asio::use_awaitable);
  if (entry.answer == Answer::reply_later) co_return call.reply(reply);
  co_await call.reply(reply, asio::use_awaitable);
}

Client::Client(rpcenv::RpcEnv& env, std::shared_ptr<Ledger> ledger) : CheckedEndpoint(env, std::move(ledger)) {
  receive("follow-up", [this](const Body& message) { (*ledger_)[serial_of(message).value()].is_followed_up = true; });
  env.on_dead_letter([ledger = ledger_](const rpcenv::DeadLetter& letter) {
    if (letter.endpoint != "client")
      ledger->on_dead_letter(serial_of(Body(letter.message.body())).value(), letter.reason);
  });
}

void Client::call(const rpcenv::RpcEndpointRef& ref, const Entry& entry) {
  executor().execute([this, ref, entry] { start(ref, entry); });
}

void Client::flood(const rpcenv::RpcEndpointRef& ref, const Entry& entry, std::size_t most_bytes) {
  executor().execute([this, ref, entry, most_bytes] {
    std::size_t bytes = 0;
    while (bytes <= most_bytes && start(ref, entry)) bytes += entry.size;
    ledger_->check(bytes <= most_bytes, "memory: an outbox has taken {} bytes at once", bytes);
  });
}

// False if it is a plain send, and is refused.
bool Client::start(const rpcenv::RpcEndpointRef& ref, const Entry& entry) {
  const std::size_t serial = ledger_->add(entry);
  const Body message = make_body("work", serial, entry.size);
  if (entry.kind == Entry::Kind::send) {
    const bool is_taken = ref.try_send(message);
    ledger_->on_decided(serial, is_taken ? nullptr : std::make_exception_ptr(RpcError(ErrorCode::overloaded, "full")));
    return is_taken;
  }
  const auto signal = undecided_[serial] = std::make_shared<asio::cancellation_signal>();
  const auto decide = [this, serial, signal](const std::exception_ptr& error, const Body& reply = {}) {
    undecided_.erase(serial);
    ledger_->check(!reply || serial_of(reply) == serial, "bytes: ask {} has a reply that is damaged, or not its own",
                   serial);
    ledger_->on_decided(serial, error);
  };
  const auto options = rpcenv::AskOptions(entry.timeout).wait_for_peer(entry.waits_for_peer);
  auto token = asio::bind_cancellation_slot(signal->slot(), decide);
  entry.kind == Entry::Kind::ask ? ref.ask(message, options, std::move(token))
                                 : ref.send(message, options, std::move(token));
  return true;
}

void Client::cancel_one() {
  executor().execute([this] {
    if (undecided_.empty()) return;
    (*ledger_)[undecided_.begin()->first].is_cancelled = true;
    undecided_.begin()->second->emit(asio::cancellation_type::terminal);
  });
}

void Client::on_disconnected(const Peer& peer, const RpcError& why) {
  CheckedEndpoint::on_disconnected(peer, why);
  ledger_->on_disconnected(host_of(env().self()), host_of(peer), why);
}

}  // namespace simulation
