#include "transport/session/session.h"

#include <algorithm>
#include <utility>

#include "serialization/base/freed_memory.h"
#include "transport/session/hello.h"

namespace rpcenv {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_handshake_bytes = 4 * max_frame_size;
// How long a lane keeps an unused extension, so that successive large asks do not each wait for a Want.
constexpr Duration unused_credit_timeout = 20ms;

constexpr Duration min_ping_interval = 10ms;
// A slow endpoint may refund credit so seldom that a sender's shutdown would time out. So the sender is told this often
// that the inbox is still moving.
constexpr Duration inbox_report_interval = 500ms;

}  // namespace

Session::Session(std::shared_ptr<TransportContext> context, SessionOwner& owner, std::uint64_t number,
                 std::weak_ptr<Channel> channel, std::optional<RpcAddress> dialled,
                 std::optional<RpcAddress> socket_address)
    : Link(context->options.max_message_size, channel.lock()->io_loop()),
      context_(std::move(context)),
      owner_(owner),
      number_(number),
      channel_(std::move(channel)),
      dialled_(std::move(dialled)),
      streams_(*context_, *this),
      outbox_(*context_, *this, channel_, make_hello(context_->options)),
      receiver_(*context_, *this, outbox_, streams_),
      facts_{.socket_address = std::move(socket_address)},
      handshake_deadline_(after(context_->now(), context_->options.connection_timeout)) {}

void Session::secured(Security security, std::string subject) {
  facts_.security = security;
  facts_.subject = std::move(subject);
}

std::string Session::describe() const {
  if (has_peer()) return to_string(peer());
  const auto& address = dialled_ ? dialled_ : facts_.socket_address;
  return address ? address->host_port() : "an unknown address";
}

Duration Session::round_trip() const {
  const auto channel = channel_.lock();
  return channel ? channel->round_trip() : Duration::zero();
}

Duration Session::silence() const {
  const TimePoint heard = last_heard_;
  return context_->now() - heard;
}

bool Session::has_missed_ping() const {
  const Duration interval = std::max<Duration>(make_hello(context_->options).ping_interval, min_ping_interval);
  return silence() > interval + interval / 4;
}

void Session::receive(ByteView input, std::size_t already_placed) {
  const TimePoint time = silent_since_ = context_->now();
  last_heard_.store(time, std::memory_order_relaxed);
  bytes_received_ += input.size() + already_placed;
  context_->bytes_received += input.size() + already_placed;
  try {
    while (const auto frame = receiver_.read(input, std::exchange(already_placed, 0), time)) handle(*frame);
    if (state_ < State::open && bytes_received_ > max_handshake_bytes) {
      throw RpcError(ErrorCode::bad_message, fmt::format("its handshake has over {} bytes", max_handshake_bytes));
    }
    if (outbox_.is_clogged()) lose("it sends, and does not read the answers");
  } catch (const RpcError& fault) {
    fault.code() == ErrorCode::io_error ? lose(fault.what()) : fail(fault);
  }
  if (receiver_.take_got_credit()) next_credit_return_ = std::min(next_credit_return_, time + unused_credit_timeout);
}

void Session::handle(const Frame& frame) {
  const State state = state_;
  const bool is_higher = context_->options.id > peer().id;
  const auto require = [&](bool in_order) {
    if (!in_order && state != State::ended) throw RpcError(ErrorCode::bad_message, "a frame came out of turn");
    return in_order;
  };
  std::visit(Overloaded{
                 [&](const frames::Hello& hello) {
                   if (require(state == State::greeting)) on_hello(hello);
                 },
                 [&](const frames::Join& join) {
                   if (require(state == State::joining && !is_higher)) owner_.on_join(*this, join);
                 },
                 [&](const frames::Use&) {
                   if (require(state == State::joining && is_higher)) owner_.on_use(*this);
                 },
                 [&](const frames::Disconnected& notice) {
                   if (require(state == State::joining)) disconnect_notice_ = notice.text;
                 },
                 [&](const frames::Leaving&) {
                   if (!require(state != State::greeting)) return;
                   next_inbox_report_ = silent_since_ + inbox_report_interval;
                   owner_.on_leaving(*this);
                 },
                 [&](const frames::LastRequest&) { awaits_last_request_ = false; },
                 [&](const frames::Close& close) { on_close(close); },
                 [](const frames::Ping&) {},
                 [](const frames::Unknown&) {},
                 [&](const auto&) { require(false); },
             },
             frame.kind);
  if (is_open() && next_review_ == never) keep_alive(silent_since_);
}

void Session::on_hello(const frames::Hello& hello) {
  Peer peer = accept_hello(hello, context_->options, facts_);
  peer_limit_ = hello.max_message_size;
  ping_interval_ = std::max<Duration>(hello.ping_interval, min_ping_interval);
  answers_leaving_ = (hello.features & features::leaving) != 0;
  outbox_.on_hello(hello);
  owner_.on_hello(*this, std::move(peer));
}

void Session::on_close(const frames::Close& close) {
  const auto error = [&](ErrorCode code, std::string_view what) {
    return RpcError(code, fmt::format("{}{}{}", describe(), what, printable(close.text)));
  };
  const RpcError why = [&] {
    switch (close.reason) {
      case CloseReason::shutdown:
        return RpcError(ErrorCode::peer_stopped, fmt::format("{} has shut down", describe()));
      case CloseReason::disconnected:
        return error(ErrorCode::disconnected, " disconnected: ");
      case CloseReason::refused:
        return error(ErrorCode::refused, " refused the connection: ");
      case CloseReason::busy:
        return error(ErrorCode::overloaded, " refused the connection: ");
      default:
        return error(ErrorCode::peer_lost, " closed the connection: ");
    }
  }();
  if (close.reason == CloseReason::duplicate && !is_open()) return owner_.on_duplicate(*this);
  owner_.end(*this, std::nullopt, why);
}

TimePoint Session::next_tick() const {
  if (has_ended()) return never;
  if (next_review_ == never) return handshake_deadline_;
  return std::min({next_ping_, next_review_, next_credit_return_, next_inbox_report_});
}

void Session::tick() {
  const TimePoint time = context_->now();
  if (has_ended() || time < next_tick()) return;
  if (!is_open()) {
    const std::string limit = rpcenv::describe(context_->options.connection_timeout);
    return owner_.end(*this, std::nullopt,
                      {ErrorCode::unreachable,
                       fmt::format("the handshake with {} did not end within {} (spark.rpc.io.connectionTimeout)",
                                   describe(), limit)});
  }
  if (time >= next_credit_return_)
    next_credit_return_ = outbox_.return_unused_credit() ? time + unused_credit_timeout : never;
  if (time >= next_inbox_report_) {
    receiver_.report_moving_inboxes();
    next_inbox_report_ = time + inbox_report_interval;
  }
  if (time >= std::min(next_ping_, next_review_)) keep_alive(time);
}

void Session::keep_alive(TimePoint time) {
  const Duration timeout = context_->options.liveness_timeout;
  const Duration period = timeout / 3;
  // If this process was paused, its peer may have been too. It gets the time for one more ping.
  if (time - std::min({next_ping_, next_review_, time}) > period) {
    silent_since_ = std::max(silent_since_, time - period);
    undelivered_since_ = never;
  }
  if (const auto fault = find_fault(time)) {
    return lose(fmt::format("{} for {} (spark.rpc.livenessTimeout)", *fault, rpcenv::describe(timeout)));
  }
  receiver_.settle();
  streams_.return_idle_credit();
  outbox_.shrink();

  next_ping_ = after(outbox_.last_taken(), ping_interval_);
  if (next_ping_ <= time) {
    send_control({frames::Ping{}});
    next_ping_ = after(time, ping_interval_);
  }
  // Between equal settings the ping's tick serves both, so an idle connection wakes once per interval.
  next_review_ = std::min(after(silent_since_, timeout),
                          std::max(after(time, period), std::min(next_ping_, after(time, 2 * period))));
}

// These faults mean that bytes could have moved and did not. A peer that is only slow has none.
std::optional<std::string> Session::find_fault(TimePoint time) {
  const Duration timeout = context_->options.liveness_timeout;
  if (time - silent_since_ >= timeout) return "it was silent";

  const auto channel = channel_.lock();
  const FrameReceiver::Output output{outbox_.bytes_batched(), channel ? channel->bytes_delivered() : 0};
  if (output.delivered > delivered_ || output.delivered >= output.batched) undelivered_since_ = never;
  delivered_ = std::max(delivered_, output.delivered);
  if (output.delivered < output.batched) undelivered_since_ = std::min(undelivered_since_, time);
  if (undelivered_since_ != never && time - undelivered_since_ >= timeout) return "it took no byte";

  const auto lane = receiver_.find_stalled_lane(time, timeout, output);
  return lane ? std::optional(fmt::format("it held credit for {} unused", quote(*lane))) : std::nullopt;
}

void Session::fail(const RpcError& fault) {
  const bool refused = fault.code() == ErrorCode::refused;
  const RpcError why(refused ? ErrorCode::refused : ErrorCode::peer_lost,
                     refused ? fmt::format("cannot talk to {}: {}", describe(), fault.what())
                             : fmt::format("{} broke the protocol: {}", describe(), fault.what()));
  owner_.end(*this, frames::Close{refused ? CloseReason::refused : CloseReason::protocol_error, fault.what()}, why);
}

void Session::lose(const std::string& cause) {
  owner_.end(*this, std::nullopt, {ErrorCode::peer_lost, fmt::format("lost {}: {}", describe(), cause)});
}

void Session::on_closed(const RpcError& why, WriteBatch& batch, std::uint64_t written) {
  if (state_ >= State::open) {
    lose(why.what());
  } else {
    owner_.end(*this, std::nullopt,
               {why.code() == ErrorCode::refused ? ErrorCode::refused : ErrorCode::unreachable,
                fmt::format("the handshake with {} failed: {}", describe(), why.what())});
  }
  UnfinishedCalls unwritten(peer().id, *why_ended_);
  outbox_.on_closed(batch, written, unwritten);
  owner_.on_closed(*this, std::move(unwritten));
  note_freed(std::size_t{16} << 10U);  // About what a connection takes, with its buffers.
}

void Session::greet(Peer peer, std::shared_ptr<Reservation> peer_slot) {
  set_peer(std::move(peer));
  peer_slot_ = std::move(peer_slot);
  state_ = State::joining;
}

RpcError Session::end_of_predecessor() const {
  if (!disconnect_notice_) return {ErrorCode::peer_lost, fmt::format("lost {}: it has connected again", describe())};
  return {ErrorCode::disconnected, fmt::format("{} disconnected: {}", describe(), printable(*disconnect_notice_))};
}

void Session::open() {
  receiver_.open(std::move(peer_slot_));
  state_ = State::open;
}

void Session::say_leaving() {
  if (!answers_leaving_) return;
  awaits_last_request_ = true;
  send_control({frames::Leaving{}});
}

UnfinishedCalls Session::end_requests() {
  is_peer_leaving_ = true;
  UnfinishedCalls unsent(peer().id, {ErrorCode::peer_stopped, fmt::format("{} is shutting down", describe())});
  outbox_.end_requests(unsent);
  return unsent;
}

std::uint64_t Session::output_progress() const {
  const auto channel = channel_.lock();
  return outbox_.progress(channel ? channel->bytes_delivered() : 0);
}

void Session::drain() { outbox_.drain({CloseReason::shutdown, {}}); }

UnfinishedCalls Session::end(const std::optional<frames::Close>& close_frame, const RpcError& why) {
  why_ended_ = why;
  state_ = State::ended;
  peer_slot_ = nullptr;
  receiver_.close();
  UnfinishedCalls unfinished(peer().id, why);
  outbox_.close(close_frame, unfinished);
  if (!close_frame) abort();
  return unfinished;
}

void Session::abort() {
  if (const auto channel = channel_.lock()) channel->abort();
}

Offer Session::offer(std::string_view lane, Outgoing& message, Flush flush) {
  if (const auto error = check_size("message", message.body->size()); error && is_open()) throw RpcError(*error);
  return outbox_.offer(lane, message, flush);
}

}  // namespace rpcenv
