#include "transport/outbox.h"

#include <algorithm>
#include <utility>

#include "serialization/failure.h"
#include "serialization/frame_encoder.h"

namespace rpcenv {
namespace {

constexpr std::size_t max_unread_control = std::size_t{1} << 20U;
// Room for the refusals that take the place of replies past the limit.
constexpr std::size_t max_unread_refusals = std::size_t{16} << 20U;

std::chrono::microseconds time_left(TimePoint deadline, const TransportContext& context) {
  if (deadline == never) return {};
  return std::max(std::chrono::ceil<std::chrono::microseconds>(deadline - context.now()), std::chrono::microseconds(1));
}

}  // namespace

/// Holds the lock. At its end it unlocks, starts a flush if one is due, and tells the senders that got a place.
class Outbox::Change {
 public:
  explicit Change(Outbox& outbox, Flush flush = Flush::posted) : outbox_(outbox), flush_(flush), lock_(outbox.mutex_) {}
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;

  ~Change() {
    const bool has_work = !outbox_.batch_.empty() || !outbox_.turns_.empty() || must_flush;
    const bool starts_flush = has_work && !std::exchange(outbox_.flushing_, true);
    lock_.unlock();
    for (const CallId call : admitted) outbox_.context_.listener->on_admitted(call);
    if (!starts_flush) return;
    if (const auto channel = outbox_.channel_.lock()) channel->flush(flush_);
  }

  OutboxLane::Admitted admitted;
  bool must_flush = false;

 private:
  Outbox& outbox_;
  Flush flush_;
  std::unique_lock<std::mutex> lock_;
};

Outbox::Outbox(TransportContext& context, std::weak_ptr<Channel> channel, const frames::Hello& hello)
    : context_(context), channel_(std::move(channel)), last_taken_(context.now()) {
  encode_magic(batch_);
  encode({hello}, batch_);
}

void Outbox::set_window(std::size_t window) {
  const std::lock_guard lock(mutex_);
  window_ = window;
}

Outbox::Lane& Outbox::lane_named(std::string_view name) {
  if (last_lane_ != nullptr && last_lane_->name == name) return *last_lane_;
  auto found = lanes_.find(name);
  if (found == lanes_.end()) {
    found = lanes_.try_emplace(std::string(name), window_, context_.options.outbox_limit).first;
    found->second.name = found->first;
  }
  last_lane_ = &found->second;
  return *last_lane_;
}

Offer Outbox::offer(std::string_view name, Outgoing& message, Flush flush) {
  Change change(*this, flush);
  if (closed_) return Offer::closed;
  Lane& lane = lane_named(name);
  const std::size_t size = message.body->size();
  const bool fits_batch =
      size <= std::min(small_message, context_.options.batch_size) && batch_.size() < context_.options.batch_size;
  if (fits_batch && !lane.transfer.body && lane.pay_at_once(message.cost())) {
    if (message.kind == Outgoing::Kind::waiting_send) change.admitted.push_back(message.call);
    write_request(lane, std::move(message), size);
    return Offer::taken;
  }
  if (!lane.push(message, change.admitted)) return Offer::full;
  reconsider(lane);
  return Offer::taken;
}

Stage Outbox::withdraw(std::string_view name, CallId call) {
  Change change(*this);
  if (closed_) return Stage::reply;
  Lane& lane = lane_named(name);
  const bool written = awaited_.erase(call) > 0;
  if (lane.transfer.body && lane.transfer.call == call) {
    lane.transfer = {};
    write_control({frames::Abort{name}});
  } else if (!lane.withdraw(call, change.admitted)) {
    if (written) write_control({frames::Cancel{call}});
    return Stage::reply;
  }
  reconsider(lane);
  change.must_flush = farewell_.has_value();
  return Stage::outbox;
}

void Outbox::reply(CallId call, BodyPtr body, Flush flush) {
  const Change change(*this, flush);
  if (closed_) return;
  open_calls_.close(call);
  const std::size_t limit = context_.options.reply_limit;
  if (unsent_reply_bytes() > 0 && unsent_reply_bytes() + body->size() > limit) {
    body = encode_failure({ErrorCode::overloaded,
                           fmt::format("its env dropped the reply, as {} bytes of replies wait for the asker to read "
                                       "them and the limit is {} (spark.rpc.replies.maxSize)",
                                       unsent_reply_bytes(), limit),
                           Ran::yes});
  }
  const std::size_t size = body->size();
  if (size <= small_message) {
    encode(frames::Reply{call, body->type(), size}, size, batch_);
    batch_.append(body, 0, size);
    batched_reply_bytes_ += size + message_overhead;
    return;
  }
  if (large_replies_.empty()) turns_.push_back(nullptr);
  large_replies_.push_back({std::move(body), call});
  queued_reply_bytes_ += size;
}

void Outbox::send_control(const Frame& frame) {
  const Change change(*this);
  if (!closed_) write_control(frame);
}

void Outbox::add_credit(std::string_view name, std::size_t bytes) {
  const Change change(*this);
  if (closed_) return;
  Lane& lane = lane_named(name);
  lane.add_credit(bytes);
  reconsider(lane);
  if (lane.has_excess()) borrowers_.insert(&lane);
}

void Outbox::cancel(CallId call) {
  const std::lock_guard lock(mutex_);
  open_calls_.cancel(call);
}

void Outbox::note(std::span<Arrival> arrivals) {
  if (std::ranges::all_of(arrivals, [](const Arrival& arrival) { return arrival.call == 0; })) return;
  const std::lock_guard lock(mutex_);
  for (Arrival& arrival : arrivals) {
    if (arrival.call == 0) continue;
    if (arrival.receipt) {
      open_calls_.open(arrival.call);
    } else if (awaited_.erase(arrival.call) == 0) {
      arrival.call = 0;
    }
  }
}

bool Outbox::awaits(CallId call) const {
  const std::lock_guard lock(mutex_);
  return awaited_.contains(call);
}

bool Outbox::is_cancelled(CallId call) const {
  if (closed_) return true;
  if (!open_calls_.any_cancelled()) return false;
  const std::lock_guard lock(mutex_);
  return open_calls_.is_cancelled(call);
}

// After any change to a lane: it gets a turn if it can write, and otherwise asks for what it lacks.
void Outbox::reconsider(Lane& lane) {
  const bool can_write = lane.transfer.body || lane.can_pop();
  set_short(lane, !can_write && !lane.empty());
  if (can_write) {
    if (!std::exchange(lane.has_turn, true)) turns_.push_back(&lane);
  } else if (lane.is_short) {
    // Credit that is too little to use may be just what another sender waits for.
    if (const std::size_t excess = lane.take_excess()) write_control({frames::Return{lane.name, excess}});
    if (const std::size_t want = lane.take_want()) write_control({frames::Want{lane.name, want}});
  }
}

void Outbox::set_short(Lane& lane, bool is_short) {
  if (std::exchange(lane.is_short, is_short) == is_short) return;
  if (is_short && short_lanes_++ == 0) short_since_ = context_.now();
  if (!is_short && --short_lanes_ == 0) credit_wait_ += context_.now() - short_since_;
}

bool Outbox::take(WriteBatch& batch) {
  batch.clear();
  Change change(*this);
  fill_batch(change);
  const auto is_empty = [](const auto& entry) { return entry.second.empty(); };
  if (farewell_ && !closed_ && turns_.empty() && std::ranges::all_of(lanes_, is_empty)) {
    write_control({*farewell_});
    closed_ = true;
  }
  taken_reply_bytes_ = std::exchange(batched_reply_bytes_, 0);
  batched_control_bytes_ = 0;
  flushing_ = !batch_.empty();
  if (!flushing_) return false;
  std::swap(batch, batch_);
  bytes_taken_ += batch.size();
  context_.bytes_sent += batch.size();
  last_taken_ = context_.now();
  return true;
}

void Outbox::fill_batch(Change& change) {
  // At least one turn, or a stream of small replies could starve the lanes.
  for (bool first = true; !turns_.empty() && (first || batch_.size() < context_.options.batch_size);) {
    Lane* lane = turns_.front();
    turns_.pop_front();
    lane == nullptr ? write_reply_turn() : write_turn(*lane, change);
    first = first && batch_.empty();
  }
}

void Outbox::write_turn(Lane& lane, Change& change) {
  const std::size_t batch_size = context_.options.batch_size;
  const std::size_t turn_end = batch_.size() + batch_size / 4;
  if (lane.transfer.body) write_fragment(lane.name, lane.transfer);
  while (!lane.transfer.body && lane.can_pop() && batch_.size() < turn_end) {
    write_request(lane, lane.pop(change.admitted), batch_size);
  }
  lane.has_turn = false;
  reconsider(lane);
}

void Outbox::write_request(Lane& lane, Outgoing&& message, std::size_t room) {
  const bool is_ask = message.kind == Outgoing::Kind::ask;
  const CallId call = is_ask ? message.call : 0;
  const std::size_t size = message.body->size();
  const std::size_t first = std::min(size, room);
  const auto left = time_left(is_ask ? message.deadline : never, context_);
  encode(frames::Request{lane.name, call, message.body->type(), size, left}, first, batch_);
  batch_.append(message.body, 0, first);
  if (is_ask) awaited_.insert(call);
  if (first < size) lane.transfer = {std::move(message.body), call, first};
}

void Outbox::write_reply_turn() {
  Transfer& reply = large_replies_.front();
  if (reply.offset == 0) encode({frames::Reply{reply.call, reply.body->type(), reply.body->size()}}, batch_);
  const std::size_t length = std::min(reply.body->size() - reply.offset, context_.options.batch_size);
  queued_reply_bytes_ -= length;
  batched_reply_bytes_ += length;
  write_fragment({}, reply);
  if (!reply.body) large_replies_.pop_front();
  if (!large_replies_.empty()) turns_.push_back(nullptr);
}

void Outbox::write_fragment(std::string_view lane, Transfer& transfer) {
  const std::size_t length = std::min(transfer.body->size() - transfer.offset, context_.options.batch_size);
  encode({frames::Fragment{lane}, length}, batch_);
  batch_.append(transfer.body, transfer.offset, length);
  transfer.offset += length;
  if (transfer.offset == transfer.body->size()) transfer = {};
}

void Outbox::write_control(const Frame& frame) {
  const std::size_t before = batch_.size();
  encode(frame, batch_);
  batched_control_bytes_ += batch_.size() - before;
}

TimePoint Outbox::last_taken() const {
  const std::lock_guard lock(mutex_);
  return last_taken_;
}

bool Outbox::is_clogged() const {
  const std::lock_guard lock(mutex_);
  return batched_control_bytes_ > max_unread_control ||
         batched_reply_bytes_ > context_.options.reply_limit + max_unread_refusals;
}

Outbox::Load Outbox::load() const {
  const std::lock_guard lock(mutex_);
  Load load{.unsent_reply_bytes = unsent_reply_bytes(),
            .lanes_short_of_credit = short_lanes_,
            .awaited_replies = awaited_.size(),
            .bytes_taken = bytes_taken_,
            .credit_wait = credit_wait_ + (short_lanes_ > 0 ? context_.now() - short_since_ : Duration::zero())};
  for (const auto& [name, lane] : lanes_) load.queued_bytes += lane.queued_bytes();
  return load;
}

bool Outbox::return_idle_loans() {
  const Change change(*this);
  if (closed_) return false;
  std::erase_if(borrowers_, [this](Lane* lane) {
    if (const std::size_t idle = lane->take_idle_excess()) write_control({frames::Return{lane->name, idle}});
    return !lane->has_excess();
  });
  return !borrowers_.empty();
}

void Outbox::shrink() {
  const std::lock_guard lock(mutex_);
  last_lane_ = nullptr;
  std::erase_if(borrowers_, [](const Lane* lane) { return !lane->has_excess(); });
  std::erase_if(lanes_, [](const auto& entry) { return entry.second.is_as_new() && !entry.second.has_turn; });
  batch_.shrink();
  open_calls_.shrink();
  if (awaited_.empty()) awaited_.rehash(0);
}

void Outbox::drain(const frames::Close& farewell) {
  Change change(*this);
  farewell_ = farewell;
  change.must_flush = !closed_;
}

void Outbox::close(const std::optional<frames::Close>& farewell, const RpcError& why) {
  decltype(lanes_) lanes;
  decltype(awaited_) awaited;
  {
    const Change change(*this);
    if (!closed_.exchange(true) && farewell) write_control({*farewell});
    lanes.swap(lanes_);
    awaited.swap(awaited_);
    last_lane_ = nullptr;
    turns_.clear();
    borrowers_.clear();
    large_replies_.clear();
    if (!farewell) batch_ = {};
  }
  TransportListener& listener = *context_.listener;
  for (auto& [name, lane] : lanes) {
    if (auto& [body, call, offset] = lane.transfer; body) {
      awaited.erase(call);
      listener.on_undelivered(name, {.body = std::move(body), .call = call}, why);
    }
    for (Outgoing& message : lane.clear()) listener.on_undelivered(name, std::move(message), why);
  }
  const RpcError unanswered(why.code(), why.what(), Ran::maybe);
  for (const CallId call : awaited) listener.on_undelivered({}, {.body = {}, .call = call}, unanswered);
}

}  // namespace rpcenv
