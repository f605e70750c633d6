#include "tests/simulation/node.h"

#include <algorithm>

#include "serialization/frames/failure.h"

namespace simulation {
namespace {

constexpr std::size_t window = 1024;
constexpr std::size_t max_request = 6000;

// The type of a body is its serial number, and so is each of its bytes.
BodyPtr make_body(std::size_t serial, std::size_t size) {
  auto body = Body::allocate(serial, Body::Origin::built, size / 8 * 8 + 8);
  std::ranges::fill(body->head(), static_cast<std::byte>(serial));
  return body;
}

bool is_whole(const Body& body) {
  return std::ranges::all_of(body.head(), [&](std::byte byte) { return byte == static_cast<std::byte>(body.type()); });
}

}  // namespace

Node::Node(World& world, Ledger& ledger, std::optional<RpcAddress> address)
    : world_(world),
      ledger_(ledger),
      id_{1 + world.below(UINT64_MAX)},
      address_(std::move(address)),
      inbox_limit_(500 + world.below(8000)) {}

void Node::start(std::shared_ptr<Node> self) {
  const TransportOptions options{.id = id_,
                                 .address = address_,
                                 .max_message_size = 80'000,
                                 .window = window,
                                 .batch_size = std::size_t{512} << world_.below(4),
                                 .inbox_limit = inbox_limit_,
                                 .outbox_limit = 2000 + world_.below(20'000),
                                 .reply_limit = 200'000,
                                 .max_peers = 100,
                                 .max_lanes = 16,
                                 .max_handshakes = 100,
                                 .liveness_timeout = liveness_timeout,
                                 .connection_timeout = liveness_timeout};
  context_ = std::make_shared<TransportContext>(options, std::move(self), [&world = world_] { return world.now(); });
  table_.emplace(context_, static_cast<PeerTableOwner&>(*this));
  for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
    inboxes_.at(lane).budget = context_->budget(lanes.at(lane));
    set_registered(lane, true);
  }
}

void Node::begin_shutdown() {
  for (const CallId call : pending_.find_all([](const Ask&) { return true; })) end(call);
  table_->drain();
}

void Node::crash(bool silently) {
  for (const CallId call : pending_.find_all([](const Ask&) { return true; })) end(call);
  world_.close_all_of(*table_, silently);
  table_->abort({ErrorCode::env_stopped, "it crashed"});
  for (Inbox& inbox : inboxes_) {
    inbox.is_registered = false;
    const auto doomed = std::exchange(inbox.messages, {});
  }
  table_.reset();
  context_.reset();
}

void Node::set_registered(std::size_t lane, bool is_registered) {
  inboxes_.at(lane).is_registered = is_registered;
  if (is_registered) return inboxes_.at(lane).budget->on_registered(inbox_limit_);
  inboxes_.at(lane).backlog = inboxes_.at(lane).messages.size();
  inboxes_.at(lane).budget->on_unregistered();
}

void Node::send(const RoutePtr& route, std::size_t stream, Outgoing::Kind kind, Duration timeout, bool wait_for_peer) {
  const std::size_t serial = ledger_.entries.size();
  ledger_.entries.push_back({id_, stream, kind == Outgoing::Kind::ask});
  Outgoing message{.body = make_body(serial, world_.below(world_.one_in(4) ? max_request : 300)), .kind = kind};

  if (kind != Outgoing::Kind::send) {
    message.wait_for_peer = wait_for_peer;
    message.deadline = after(world_.now(), timeout);
    const auto added = pending_.add({serial, route}, message.deadline);
    if (added.needs_earlier_wake) next_deadline_ = message.deadline;
    message.call = added.call;
  }
  const CallId call = message.call;
  if (!table_->send(route, std::move(message), Flush::posted)) settle(serial, Ledger::Fate::withdrawn);
  pending_.on_queued(call);
}

void Node::cancel_one() {
  const std::vector<CallId> calls = pending_.find_all([](const Ask&) { return true; });
  if (!calls.empty()) end(calls[world_.below(calls.size())]);
}

void Node::end(CallId call) {
  const auto ask = pending_.take_to_end(call, detail::GiveUp::cancelled);
  if (ask && table_->withdraw(*ask->route, call).stage != Stage::reply) settle(ask->serial, Ledger::Fate::withdrawn);
}

void Node::settle(std::size_t serial, Ledger::Fate fate) {
  const Ledger::Fate before = std::exchange(ledger_.entries.at(serial).fate, fate);
  world_.check(before == Ledger::Fate::open, "at most once: message ", serial, " has a second fate");
}

bool Node::step(const std::function<Node*(const RpcAddress&)>& find, bool handlers_run) {
  bool is_busy = !dials_.empty();
  if (is_busy && world_.one_in(3)) {
    const RpcAddress address = dials_.front();
    dials_.pop_front();
    Node* there = find(address);
    there != nullptr ? world_.connect(*table_, there->table(), address)
                     : table_->on_dial_failed(address, {ErrorCode::unreachable, "refused"});
  }
  for (Inbox& inbox : inboxes_) {
    if (!handlers_run || inbox.messages.empty()) continue;
    is_busy = true;
    if (world_.one_in(2)) continue;
    Arrival request = std::move(inbox.messages.front());
    inbox.messages.pop_front();
    if (inbox.backlog > 0) --inbox.backlog;
    handle(std::move(request));
  }
  if (world_.now() < next_tick()) return is_busy;
  if (world_.now() >= table_wake_) {
    table_wake_ = never;
    table_->tick();
  }
  const auto due = pending_.due(world_.now());
  next_deadline_ = due.next;
  for (const CallId call : due.calls) end(call);
  return true;
}

void Node::handle(Arrival request) {
  if (request.call == 0) return;
  const std::size_t size = world_.one_in(60) ? 70'000 : world_.below(500);
  request.receipt.link().reply(request.call, make_body(request.body->type(), size), Flush::posted);
}

void Node::on_arrivals(Link& link, std::span<Arrival> arrivals) {
  world_.check(link.peer().id == id_ || connected_.contains(link.peer().id),
               "events: a message came from a peer that is not connected");
  for (Arrival& arrival : arrivals) {
    if (arrival.receipt) {
      on_request(link, std::move(arrival));
    } else if (const auto ask = pending_.take(arrival.call)) {
      const bool is_its_own =
          is_failure(*arrival.body) || (arrival.body->type() == ask->serial && is_whole(*arrival.body));
      world_.check(is_its_own, "asks: ask ", ask->serial, " got a reply that is not its own");
      world_.check(!std::exchange(ledger_.entries[ask->serial].is_answered, true), "asks: ask ", ask->serial,
                   " was decided twice");
    }
  }
}

void Node::on_request(Link& link, Arrival request) {
  const std::size_t serial = request.body->type();
  world_.check(is_whole(*request.body), "bytes: message ", serial, " is damaged");
  settle(serial, Ledger::Fate::handled);
  const auto [last, is_first] = last_serials_.try_emplace({link.peer().id, ledger_.entries[serial].stream}, serial);
  world_.check(is_first || last->second < serial, "order: message ", serial, " came after ", last->second);
  last->second = serial;

  Inbox& inbox = inboxes_.at(request.receipt.lane() == lanes[0] ? 0 : 1);
  if (!inbox.is_registered) return handle(std::move(request));
  request.receipt.mark_queued();
  inbox.messages.push_back(std::move(request));
  check_memory(inbox);
}

void Node::check_memory(const Inbox& inbox) {
  std::size_t held = 0;
  std::set<const Link*> senders;
  for (std::size_t i = inbox.backlog; i < inbox.messages.size(); ++i) {
    const Arrival& message = inbox.messages[i];
    held += message.body->size() + message_overhead;
    senders.insert(&message.receipt.link());
  }
  const std::size_t bound = std::max(inbox_limit_, max_request + 8 + message_overhead) + senders.size() * window;
  world_.check(held <= bound, "memory: an inbox holds ", held, " bytes, past its bound of ", bound);
}

void Node::on_admitted(CallId call) { pending_.take(call); }

void Node::on_undelivered(std::string_view /*lane*/, Outgoing message, const RpcError& why, OutboxCharge /*charge*/) {
  const auto ask = pending_.take(message.call);
  if (message.body) settle(message.body->type(), Ledger::Fate::dropped);
  world_.check(message.body || why.ran() == Ran::maybe, "asks: one that was written is said not to have run");
}

void Node::on_connected(const Peer& peer) {
  world_.check(connected_.insert(peer.id).second, "events: connected twice");
}

void Node::on_disconnected(const Peer& peer, const RpcError& why) {
  ++ledger_.disconnects;
  world_.check(connected_.erase(peer.id) == 1, "events: disconnected twice");
  on_warning(why.what());
}

void Node::on_warning(const std::string& text) {
  world_.check(text.find("broke the protocol") == std::string::npos, "protocol: ", text);
}

void Node::check_at_rest() {
  world_.check(pending_.size() == 0, "drain: ", pending_.size(), " calls are never decided");
  for (const Inbox& inbox : inboxes_) {
    const LaneBudget::Usage usage = inbox.budget->usage();
    world_.check(usage.waiting_senders == 0, "drain: a sender waits for an empty inbox");
  }
  for (const auto& session : table_->open_sessions()) {
    const Outbox::Load load = session->load();
    world_.check(load.queued_bytes + load.unsent_reply_bytes + load.awaited_replies == 0,
                 "drain: an outbox is not empty");
  }
}

}  // namespace simulation
