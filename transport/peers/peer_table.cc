// The connections of a `PeerTable`, from their handshake to their end.
#include "transport/peers/peer_table.h"

#include <algorithm>
#include <utility>

namespace rpcenv {
namespace {

constexpr frames::Close duplicate{CloseReason::duplicate, {}};
constexpr frames::Close shutting_down{CloseReason::shutdown, {}};

RpcError not_needed() { return {ErrorCode::unreachable, "the peer still had another connection"}; }

}  // namespace

PeerTable::PeerTable(std::shared_ptr<TransportContext> context, PeerTableOwner& owner)
    : context_(std::move(context)),
      owner_(owner),
      self_(
          context_->options.id,
          {.name = context_->options.name, .release = context_->options.release, .address = context_->options.address}),
      dials_(*context_, owner),
      waiting_(
          *context_, [this](const Route& route, Outgoing& message) { return dispatch(route, message); },
          [this](TimePoint time) { owner_.wake_at(time); }) {
  if (const auto& address = self_.address()) dialled_.emplace(*address, self_.id);
}

void PeerTable::disconnect(PeerId peer, const std::string& reason) noexcept {
  const std::lock_guard lock(mutex_);
  if (Session* session = open_session(peer)) {
    if (disconnected_.size() >= context_->options.max_peers) disconnected_.clear();
    disconnected_[peer] = reason.substr(0, max_close_text);
    end_session(*session, frames::Close{CloseReason::disconnected, reason},
                {ErrorCode::disconnected, fmt::format("this env disconnected {}: {}", session->describe(), reason)});
  }
}

std::vector<std::shared_ptr<Session>> PeerTable::open_sessions() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Session>> open;
  for (const auto& [id, entry] : peers_) {
    if (entry.open != nullptr) open.push_back(sessions_.at(entry.open->number()));
  }
  return open;
}

void PeerTable::with_connected_peers(const std::function<void(const std::vector<Peer>&)>& step) const {
  std::vector<Peer> connected;
  const std::lock_guard lock(mutex_);
  for (const auto& [number, session] : sessions_) {
    if (session->is_open()) connected.push_back(session->peer());
  }
  step(connected);
}

bool PeerTable::has_unwritten_requests() const {
  const std::lock_guard lock(mutex_);
  return !waiting_.empty() ||
         std::ranges::any_of(sessions_, [](const auto& entry) { return entry.second->load().queued_bytes > 0; });
}

std::shared_ptr<Session> PeerTable::attach(std::weak_ptr<Channel> channel, std::optional<RpcAddress> dialled,
                                           std::optional<RpcAddress> socket_address) {
  // Not make_shared, or each route that has led to the session would keep its memory.
  std::shared_ptr<Session> session(
      new Session(context_, *this, ++last_session_, std::move(channel), std::move(dialled), std::move(socket_address)));
  const std::lock_guard lock(mutex_);
  sessions_.emplace(session->number(), session);
  undrained_.emplace(session->number(), session.get());
  session->dialled() ? dials_.reached(*session->dialled(), Stage::handshake) : handshaking_.push_back(session.get());
  if (const std::size_t limit = context_->options.max_handshakes; handshaking_.size() > limit) {
    end_session(
        *handshaking_.front(), std::nullopt,
        {ErrorCode::overloaded,
         fmt::format(
             "closed the connection from {}, the oldest of over {} in their handshake (spark.rpc.io.maxHandshakes)",
             handshaking_.front()->describe(), limit)});
  }
  continue_drain();
  return session;
}

bool PeerTable::evict_oldest_handshake() {
  const std::lock_guard lock(mutex_);
  const auto oldest = std::ranges::find_if_not(handshaking_, &Session::has_peer);
  if (oldest == handshaking_.end()) return false;
  end_session(
      **oldest, std::nullopt,
      {ErrorCode::overloaded, fmt::format("closed the silent connection from {} to make room", (*oldest)->describe())});
  return true;
}

void PeerTable::on_dial_progress(const RpcAddress& address, Stage stage) {
  const std::lock_guard lock(mutex_);
  dials_.reached(address, stage);
}

void PeerTable::on_dial_failed(const RpcAddress& address, const RpcError& why) {
  const std::lock_guard lock(mutex_);
  fail_dial(address, why);
  continue_drain();
}

void PeerTable::tick() {
  const std::lock_guard lock(mutex_);
  waiting_.expire_sends();
  for (const RpcAddress& address : dials_.take_due()) waiting_.advance(address);
  waiting_.work();
  if (!unfinished_.empty()) {
    UnfinishedCalls first = std::move(unfinished_.front());
    unfinished_.pop_front();
    report(std::move(first));
  }
  continue_drain();
}

void PeerTable::report(UnfinishedCalls unfinished) {
  do {
    unfinished.report_slice(*context_);
  } while (phase_ == Phase::aborted && !unfinished.empty());
  if (!unfinished.empty()) unfinished_.push_back(std::move(unfinished));
  if (!unfinished_.empty()) owner_.wake_at(context_->now());
}

void PeerTable::on_hello(Session& session, Peer peer) {
  const std::lock_guard lock(mutex_);
  if (session.has_ended()) return;
  const PeerId id = peer.id;
  const auto& address = session.dialled();
  if (id == self_.id) {
    // The accepting end waits for the dialling one to see this too, and to close.
    if (!address) return session.greet(std::move(peer), {});
    dialled_.erase(*address);
    forget_routes(*address);
    // Only the routes that wait for this dial use its result. Other routes dial for themselves.
    waiting_.for_each_route(*address, [time = context_->now()](const Route& route) { route.found_self_at = time; });
    report(session.end(duplicate, not_needed()));
    dials_.succeeded(*address);
    return waiting_.advance(*address);
  }
  if (refuse_impostor(session, peer)) return;
  const std::size_t limit = context_->options.max_peers;
  if (!peers_.contains(id) && peer_limit_->free() == 0) {
    const std::string text =
        fmt::format("{} has its limit of {} peers (spark.rpc.maxPeers)", quote(self_.name()), limit);
    return end_session(session, frames::Close{CloseReason::busy, text},
                       {ErrorCode::overloaded, fmt::format("cannot talk to {}: {}", to_string(peer), text)});
  }
  session.greet(std::move(peer), std::make_shared<Reservation>(peer_limit_, 1));
  if (is_leaving_) session.say_leaving();
  Entry& entry = peers_[id];
  entry.joining.push_back(&session);
  if (entry.joining.size() == 1) send_join(entry);
  if (!address) return;
  dialled_.insert_or_assign(*address, id);
  if (std::ranges::find(entry.addresses, *address) == entry.addresses.end()) entry.addresses.push_back(*address);
  forget_routes(*address);
  waiting_.advance(*address);
}

// Ends the session if the id that it claims belongs to another certificate.
bool PeerTable::refuse_impostor(Session& session, const Peer& peer) {
  const auto known = peer_epochs_.find(peer.id);
  if (!known || known->subject.empty() || known->subject == peer.subject()) return false;
  if (peer.subject().empty()) {
    // Without needClientAuth the real peer shows no certificate when it dials, so this may be that peer.
    const Session* const open = open_session(peer.id);
    if (open == nullptr || open->peer().subject().empty()) return false;
    end_session(session, duplicate, not_needed(), Blame::none);
    return true;
  }
  const std::string text =
      fmt::format("{} claims the id of a peer with another certificate", printable(peer.subject()));
  end_session(session, frames::Close{CloseReason::refused, text},
              {ErrorCode::refused, fmt::format("cannot talk to {}: {}", to_string(peer), text)});
  return true;
}

void PeerTable::send_join(Entry& entry) {
  Session& session = *entry.joining.front();
  if (self_.id < session.peer().id) return;
  send_disconnect_notice(session);
  session.send_control({frames::Join{entry.open != nullptr, ++last_join_}});
}

// The Close frame of the last connection may arrive late, so the new connection repeats its reason.
void PeerTable::send_disconnect_notice(Session& session) {
  const auto found = disconnected_.find(session.peer().id);
  if (found != disconnected_.end()) session.send_control({frames::Disconnected{found->second}});
}

void PeerTable::on_join(Session& session, const frames::Join& join) {
  const std::lock_guard lock(mutex_);
  if (session.has_ended() || session.peer().id == self_.id || refuse_impostor(session, session.peer())) return;
  const Entry& entry = peers_.at(session.peer().id);
  if (entry.open != nullptr && (join.connected || entry.number > join.number)) {
    return end_session(session, duplicate, not_needed(), Blame::none);
  }
  send_disconnect_notice(session);
  session.send_control({frames::Use{}});
  open(session, join.number);
}

void PeerTable::on_use(Session& session) {
  const std::lock_guard lock(mutex_);
  if (session.has_ended() || refuse_impostor(session, session.peer())) return;
  if (peers_.at(session.peer().id).joining.front() != &session)
    throw RpcError(ErrorCode::bad_message, "Use came before Join");
  open(session, 0);
}

void PeerTable::open(Session& session, std::uint64_t number) {
  const PeerId id = session.peer().id;
  Entry& entry = peers_.at(id);
  if (entry.open != nullptr) end_session(*entry.open, std::nullopt, session.end_of_predecessor());
  if (!session.peer().subject().empty()) {
    entry.epoch = peer_epochs_.find_or_make(id);
    entry.epoch->subject = session.peer().subject();
  }
  entry.open = &session;
  entry.number = number;
  entry.joining.remove(&session);
  if (!entry.joining.empty()) send_join(entry);
  handshaking_.remove(&session);
  lost_.erase(id);
  disconnected_.erase(id);
  if (const auto& address = session.dialled()) dials_.succeeded(*address);
  forget_routes(id);
  context_->listener->on_connected(session.peer());
  session.open();
  advance_waiting(id);
  continue_drain();
}

void PeerTable::advance_waiting(PeerId peer) {
  waiting_.advance(peer);
  for (const RpcAddress& address : peers_.at(peer).addresses) waiting_.advance(address);
}

void PeerTable::on_duplicate(Session& session) {
  const std::lock_guard lock(mutex_);
  end_session(session, std::nullopt, not_needed(), Blame::none);
}

void PeerTable::on_leaving(Session& session) {
  const std::lock_guard lock(mutex_);
  if (session.has_ended()) return;
  forget_routes(session.peer().id);
  report(session.end_requests());
}

void PeerTable::end(Session& session, const std::optional<frames::Close>& close_frame, const RpcError& why) {
  const std::lock_guard lock(mutex_);
  end_session(session, close_frame, why);
}

void PeerTable::on_closed(Session& session, UnfinishedCalls unwritten) {
  const std::lock_guard lock(mutex_);
  report(std::move(unwritten));
  undrained_.erase(session.number());
  sessions_.erase(session.number());
  continue_drain();
}

void PeerTable::end_session(Session& session, const std::optional<frames::Close>& close_frame, const RpcError& why,
                            Blame blame) {
  if (session.has_ended()) return;
  const bool was_open = session.is_open();
  const bool has_entry = session.has_peer() && session.peer().id != self_.id;
  report(session.end(close_frame, why));
  if (has_entry) leave_entry(session, why);
  if (was_open) return;

  if (const auto& address = session.dialled(); !address) {
    handshaking_.remove(&session);
    // A port scan or a health check is not worth a warning.
    const bool is_news = why.code() != ErrorCode::unreachable && why.code() != ErrorCode::peer_stopped;
    if (!is_news || phase_ != Phase::running) return;
    ++context_->refused_handshakes;
    context_->listener->on_warning(why.what());
  } else if (blame == Blame::dial) {
    fail_dial(*address, why);
  } else {
    // Waiting requests go to the remaining connection. If that has gone too, they wait for a new dial.
    open_session(peer_at(*address)) != nullptr ? dials_.succeeded(*address) : dials_.failed(*address, why.what());
    waiting_.advance(*address);
  }
}

void PeerTable::leave_entry(Session& session, const RpcError& why) {
  const PeerId id = session.peer().id;
  Entry& entry = peers_.at(id);
  if (entry.open == &session) {
    entry.open = nullptr;
    forget_routes(id);
    if (lost_.size() >= context_->options.max_peers) lost_.clear();
    if (why.code() == ErrorCode::peer_lost) lost_.insert(id);
    context_->listener->on_disconnected(session.peer(), why);
  } else {
    const bool had_join_out = entry.joining.front() == &session;
    entry.joining.remove(&session);
    if (had_join_out && !entry.joining.empty()) send_join(entry);
  }
  if (entry.open != nullptr || !entry.joining.empty()) return;
  for (const RpcAddress& address : entry.addresses) {
    if (peer_at(address) == id) dialled_.erase(address);
  }
  peers_.erase(id);
}

void PeerTable::say_leaving() {
  const std::lock_guard lock(mutex_);
  is_leaving_ = true;
  for (const auto& [number, session] : sessions_) {
    if (session->has_peer() && session->peer() != self_) session->say_leaving();
  }
}

std::vector<std::shared_ptr<Session>> PeerTable::all_sessions() const {
  std::vector<std::shared_ptr<Session>> all;
  const std::lock_guard lock(mutex_);
  for (const auto& [number, session] : sessions_) all.push_back(session);
  return all;
}

// The `leaving` frame and its answer may each be behind messages on a slow link.
Progress PeerTable::arrivals() {
  Progress sum;
  for (const auto& session : all_sessions()) {
    if (session->awaits_last_request()) sum += {session->output_progress() + session->input_progress(), 1};
  }
  for (const auto& link : local_links_.all()) sum.left += link->queued_requests();
  return sum;
}

Progress PeerTable::flushed() {
  Progress sum;
  for (const auto& session : all_sessions()) sum.done += session->output_progress();
  return sum;
}

void PeerTable::drain() {
  const std::lock_guard lock(mutex_);
  phase_ = Phase::draining;
  std::unordered_set<RpcAddress> connected;
  for (const auto& [number, session] : sessions_) {
    if (session->is_open() && session->peer().address()) connected.insert(*session->peer().address());
  }
  // A ref outlives a restart, so its own peer may be lost while the next one at its address is there.
  const auto leads_to_lost_peer = [&](const Route& route, const Outgoing& /*message*/) {
    return lost_.contains(route.peer) && !(route.address && connected.contains(*route.address));
  };
  waiting_.evict_all(leads_to_lost_peer, {ErrorCode::peer_lost, "its env was lost, and this one has shut down"});
  continue_drain();
}

void PeerTable::abort(const RpcError& why) {
  const std::lock_guard lock(mutex_);
  phase_ = Phase::aborted;
  waiting_.evict_all([](const Route& /*route*/, const Outgoing& /*message*/) { return true; }, why);
  while (waiting_.has_work()) waiting_.work();
  for (UnfinishedCalls& unfinished : std::exchange(unfinished_, {})) report(std::move(unfinished));
  for (const auto& [number, session] : sessions_) {
    end_session(*session, shutting_down, why);
    session->abort();
  }
}

void PeerTable::continue_drain() {
  if (phase_ == Phase::running || waiting_.has_work()) return;
  std::erase_if(undrained_, [this](const auto& entry) {
    Session* const session = entry.second;
    const auto& address = session->dialled();
    if (session->is_open() ? waiting_.has(session->peer().id) : address && waiting_.has(*address)) return false;
    if (session->is_open()) {
      session->drain();
    } else {
      end_session(*session, session->has_peer() ? std::optional(shutting_down) : std::nullopt, env_stopped());
    }
    return true;
  });
  if (sessions_.empty() && waiting_.empty()) owner_.on_drained();
}

}  // namespace rpcenv
