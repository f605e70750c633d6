#include "transport/session/outbox.h"

#include <algorithm>
#include <utility>

#include "serialization/frames/frame_encoder.h"

namespace rpcenv {
namespace {

// A peer can be owed a few control frames for each of its lanes.
constexpr std::size_t control_bytes_per_lane = 512;
constexpr std::size_t spare_control_bytes = std::size_t{1} << 20U;
constexpr std::size_t small_request = std::size_t{64} << 10U;

std::chrono::microseconds time_left(const Outgoing& message, const TransportContext& context) {
  if (message.kind != Outgoing::Kind::ask || message.deadline == never) return {};
  const TimePoint now = message.now == TimePoint() ? context.now() : message.now;
  return std::max(std::chrono::ceil<std::chrono::microseconds>(message.deadline - now), std::chrono::microseconds(1));
}

}  // namespace

/// Holds the lock. At its end it unlocks, passes on the news, and starts a flush if one is due.
class Outbox::Change {
 public:
  explicit Change(Outbox& outbox, Flush flush = Flush::posted) : outbox_(outbox), flush_(flush), lock_(outbox.mutex_) {}
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;

  ~Change() {
    const bool has_work = !outbox_.batch_.empty() || !outbox_.turns_.empty() || outbox_.has_replies_or_items() ||
                          !outbox_.cancels_.empty() || must_flush;
    const bool starts_flush = has_work && !std::exchange(outbox_.flushing_, true);
    outbox_.news_.empty() ? lock_.unlock() : unlock_and_tell();
    if (!starts_flush) return;
    if (const auto channel = outbox_.channel_.lock()) channel->flush(flush_);
  }

  bool must_flush = false;

 private:
  void unlock_and_tell() {
    const ReplyQueue::News news = std::exchange(outbox_.news_, {});
    lock_.unlock();
    TransportListener& listener = *outbox_.context_.listener;
    for (const CallId ticket : news.admitted) listener.on_admitted(ticket);
    for (const CallId ticket : news.abandoned) {
      listener.on_undelivered({}, {.body = {}, .call = ticket}, cancelled_by_asker());
    }
    for (const auto& callback : news.callbacks) callback();
  }

  const LockScope until_flushed_;
  Outbox& outbox_;
  Flush flush_;
  std::unique_lock<Mutex> lock_;
};

Outbox::Outbox(TransportContext& context, std::weak_ptr<Channel> channel, const frames::Hello& hello,
               std::shared_ptr<Budget> unsent_items)
    : context_(context),
      channel_(std::move(channel)),
      last_taken_(context.now()),
      replies_(context.options.reply_limit, context.options.batch_size, batch_, news_),
      items_(context.options.batch_size, batch_, replies_, std::move(unsent_items)) {
  encode_magic(batch_);
  encode({hello}, batch_);
}

void Outbox::on_hello(const frames::Hello& hello, std::weak_ptr<Outbox> self) {
  const std::lock_guard lock(mutex_);
  self_ = std::move(self);
  peer_ = PeerId{hello.id};
  window_ = hello.window;
  if ((hello.features & features::interleaved_replies) != 0) replies_.allow_interleaving();
}

Outbox::Lane& Outbox::lane_named(std::string_view name) {
  if (last_lane_ != nullptr && last_lane_->name == name) return *last_lane_;
  auto found = lanes_.find(name);
  if (found == lanes_.end()) {
    const auto dead_letters = context_.dead_letter_bytes(peer_, name);
    dead_letters->watch([self = self_, lane = std::string(name)] {
      if (const auto outbox = self.lock()) outbox->on_fewer_dead_letters(lane);
    });
    found = lanes_.try_emplace(std::string(name), window_, context_.options.outbox_limit, dead_letters).first;
    found->second.name = found->first;
  }
  last_lane_ = &found->second;
  return *last_lane_;
}

Offer Outbox::offer(std::string_view name, Outgoing& message, Flush flush) noexcept {
  const Change change(*this, flush);
  if (closed_ || !takes_requests_) return Offer::closed;
  Lane& lane = lane_named(name);
  const std::size_t size = message.body->size();
  message.after_reply = replies_.mark();
  const bool fits_batch = size <= std::min(small_request, context_.options.batch_size) && has_room();
  if (fits_batch && message.after_reply == 0 && !lane.transfer.body && lane.pay_at_once(message.cost())) {
    if (message.kind == Outgoing::Kind::waiting_send) news_.admitted.push_back(message.call);
    write_request(lane, std::move(message), size);
    return Offer::taken;
  }
  message.now = {};
  if (!lane.push(message, news_.admitted)) return Offer::full;
  reconsider(lane);
  return Offer::taken;
}

Stage Outbox::withdraw(std::string_view name, CallId call) noexcept {
  Change change(*this);
  if (closed_) return Stage::reply;
  Lane& lane = lane_named(name);
  const bool written = awaited_.erase(call) > 0;
  if (lane.transfer.body && lane.transfer.call == call) {
    lane.transfer = {};
    write_control({frames::Abort{name}});
  } else if (!lane.withdraw(call, news_.admitted)) {
    if (written) has_room() ? write_control({frames::Cancel{call}}) : cancels_.push_back(call);
    return Stage::reply;
  }
  reconsider(lane);
  change.must_flush = farewell_.has_value();
  return Stage::outbox;
}

BodyPtr Outbox::reply(CallId call, BodyPtr body, Flush flush, ReplyMode mode) noexcept {
  const Change change(*this, flush);
  if (closed_) return nullptr;
  if (items_.has({call, false})) return items_.follow_with(call, std::move(body), mode);
  return replies_.add(call, std::move(body), mode);
}

void Outbox::reply_when_room(CallId call, BodyPtr body, CallId ticket, Flush flush) {
  const Change change(*this, flush);
  closed_ ? news_.abandoned.push_back(ticket) : replies_.add_when_room(call, std::move(body), ticket);
}

bool Outbox::withdraw_reply(CallId call) {
  const std::lock_guard lock(mutex_);
  return replies_.withdraw(call);
}

bool Outbox::hold(std::string_view name, const std::function<void()>& resume) {
  const std::lock_guard lock(mutex_);
  return !closed_ && replies_.hold(name, resume);
}

void Outbox::watch(CallId call, CancelWatcher watcher) {
  const Change change(*this);
  replies_.watch(call, std::move(watcher));
}

void Outbox::send_item(StreamEndId from, BodyPtr item, Flush flush) noexcept {
  const Change change(*this, flush);
  if (!closed_) items_.add(from, std::move(item));
}

void Outbox::signal(const frames::Stream& signal) noexcept {
  const Change change(*this);
  if (closed_) return;
  const bool follows_items = signal.signal != StreamSignal::credit && items_.has(signal.from);
  follows_items ? items_.follow_with(signal) : write_control({signal});
}

void Outbox::drop_items(StreamEndId from) {
  Change change(*this);
  items_.drop(from);
  change.must_flush = farewell_.has_value();
}

void Outbox::send_control(const Frame& frame) noexcept {
  const Change change(*this);
  if (!closed_) write_control(frame);
}

void Outbox::add_credit(std::string_view name, std::size_t bytes) {
  const Change change(*this);
  if (closed_) return;
  // A lane that is not known has its whole window, so it can do without, and a peer must not add lanes without end.
  if (lanes_.size() >= context_.options.max_lanes && !lanes_.contains(name))
    return write_control({frames::Return{name, bytes}});
  Lane& lane = lane_named(name);
  lane.add_credit(bytes);
  ++credits_received_;
  reconsider(lane);
  if (lane.has_excess() && !std::exchange(lane.is_borrower, true)) borrowers_.push_back(&lane);
}

void Outbox::cancel(CallId call) {
  const Change change(*this);
  replies_.cancel(call);
}

void Outbox::note(std::span<Arrival> arrivals) {
  if (std::ranges::all_of(arrivals, [](const Arrival& arrival) { return arrival.call == 0; })) return;
  const std::lock_guard lock(mutex_);
  for (Arrival& arrival : arrivals) {
    if (arrival.call == 0) continue;
    if (arrival.receipt) {
      replies_.open(arrival.call, arrival.receipt.lane());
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
  if (!replies_.any_cancelled()) return false;
  const std::lock_guard lock(mutex_);
  return replies_.is_cancelled(call);
}

void Outbox::on_fewer_dead_letters(const std::string& name) {
  const Change change(*this);
  const auto found = lanes_.find(name);
  if (found == lanes_.end()) return;
  found->second.admit(news_.admitted);
  reconsider(found->second);
}

// After any change to a lane: it gets a turn if it can write, and otherwise asks for what it lacks.
void Outbox::reconsider(Lane& lane) {
  set_short(lane, !lane.transfer.body && lane.is_short_of_credit());
  if (lane.is_short && has_room()) ask_for_credit(lane);
  if (lane.transfer.body || can_begin(lane) || lane.must_ask_for_credit()) {
    if (!std::exchange(lane.has_turn, true)) turns_.push_back(&lane);
  } else if (lane.can_pop() && !std::exchange(lane.is_behind_replies, true)) {
    behind_replies_.push_back(&lane);
  }
}

void Outbox::ask_for_credit(Lane& lane) {
  // Credit that is too little to use may be just what another sender waits for.
  if (const std::size_t excess = lane.take_excess()) write_control({frames::Return{lane.name, excess}});
  if (const std::size_t want = lane.take_want()) write_control({frames::Want{lane.name, want}});
}

void Outbox::set_short(Lane& lane, bool is_short) {
  if (std::exchange(lane.is_short, is_short) == is_short) return;
  if (is_short && short_lanes_++ == 0) short_since_ = context_.now();
  if (!is_short && --short_lanes_ == 0) credit_wait_ += context_.now() - short_since_;
}

bool Outbox::take(WriteBatch& batch) {
  batch.clear();
  const std::lock_guard lock(mutex_);
  std::erase_if(finishing_, [this](const Finishing& send) { return send.end <= bytes_taken_; });
  fill_batch();
  if (!news_.empty()) has_news_ = true;
  const auto is_empty = [](const auto& entry) { return entry.second.empty(); };
  if (farewell_ && turns_.empty() && !has_replies_or_items() && std::ranges::all_of(lanes_, is_empty)) {
    write_control({frames::Close{farewell_->reason, farewell_->text}});
    farewell_.reset();
    cancels_.clear();
    closed_ = has_finished_ = true;
  }
  replies_.on_batch_taken();
  if (batch_.size() > std::exchange(batched_control_bytes_, 0)) messages_end_ = bytes_taken_ + batch_.size();
  flushing_ = !batch_.empty();
  if (!flushing_) return false;
  std::swap(batch, batch_);
  bytes_taken_ += batch.size();
  context_.bytes_sent += batch.size();
  last_taken_ = context_.now();
  return true;
}

void Outbox::announce() {
  if (has_news_.load() && has_news_.exchange(false)) const Change change(*this);
}

void Outbox::fill_batch() {
  write_cancels();
  // At least one turn, or what goes straight into the batch could starve all that is queued.
  const std::size_t before = batch_.size();
  while (batch_.size() == before || has_room()) {
    if (has_replies_or_items() && !std::exchange(replies_have_turn_, true)) turns_.push_back(nullptr);
    if (turns_.empty()) return;
    Lane* lane = turns_.front();
    turns_.pop_front();
    lane == nullptr ? write_reply_turn() : write_turn(*lane);
  }
}

void Outbox::write_turn(Lane& lane) {
  const std::size_t batch_size = context_.options.batch_size;
  const std::size_t turn_end = batch_.size() + batch_size / 4;
  if (lane.transfer.body) write_fragment(lane);
  while (!lane.transfer.body && can_begin(lane) && batch_.size() < turn_end) {
    write_request(lane, lane.pop(news_.admitted), batch_size);
  }
  if (!lane.transfer.body && lane.is_short_of_credit()) ask_for_credit(lane);
  lane.has_turn = false;
  reconsider(lane);
}

void Outbox::write_request(Lane& lane, Outgoing&& message, std::size_t room) {
  const bool is_ask = message.kind == Outgoing::Kind::ask;
  const CallId call = is_ask ? message.call : 0;
  const std::size_t size = message.body->size();
  const std::size_t first = std::min(size, room);
  const auto left = time_left(message, context_);
  if (const BodyPtr& headers = message.headers; headers || message.opens_stream) {
    encode({frames::Preface{message.opens_stream}, headers ? headers->size() : 0}, batch_);
    if (headers) batch_.append(headers, 0, headers->size());
  }
  encode(frames::Request{lane.name, call, message.body->type(), size, left}, first, batch_);
  batch_.append(message.body, 0, first);
  if (is_ask) awaited_.insert(call);
  if (first < size) lane.transfer = {std::move(message.body), std::move(message.headers), call, first};
}

void Outbox::write_reply_turn() {
  replies_have_turn_ = false;
  if (!replies_.empty()) replies_.write_turn();
  if (!items_.empty()) items_.write_turn();
  for (Lane* lane : std::exchange(behind_replies_, {})) {
    lane->is_behind_replies = false;
    reconsider(*lane);
  }
}

void Outbox::write_fragment(Lane& lane) {
  Transfer& transfer = lane.transfer;
  const std::size_t length = std::min(transfer.body->size() - transfer.offset, context_.options.batch_size);
  encode({frames::Fragment{lane.name}, length}, batch_);
  batch_.append(transfer.body, transfer.offset, length);
  transfer.offset += length;
  if (transfer.offset < transfer.body->size()) return;
  if (transfer.call == 0)
    finishing_.push_back({std::string(lane.name), {transfer.body, transfer.headers}, bytes_taken_ + batch_.size()});
  transfer = {};
}

void Outbox::write_cancels() {
  const std::size_t turn_end = batch_.size() + context_.options.batch_size / 4;
  for (; !cancels_.empty() && batch_.size() < turn_end; cancels_.pop_back())
    encode({frames::Cancel{cancels_.back()}}, batch_);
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

std::uint64_t Outbox::bytes_batched() const {
  const std::lock_guard lock(mutex_);
  return bytes_taken_ + batch_.size();
}

bool Outbox::is_clogged() const {
  const std::lock_guard lock(mutex_);
  return batched_control_bytes_ > spare_control_bytes + control_bytes_per_lane * context_.options.max_lanes;
}

Outbox::Load Outbox::load() const {
  const std::lock_guard lock(mutex_);
  Load load{.unsent_reply_bytes = replies_.unsent_bytes(),
            .lanes_short_of_credit = short_lanes_,
            .awaited_replies = awaited_.size(),
            .bytes_taken = bytes_taken_,
            .credit_wait = credit_wait_ + (short_lanes_ > 0 ? context_.now() - short_since_ : Duration::zero())};
  for (const auto& [name, lane] : lanes_) load.queued_bytes += lane.queued_bytes();
  return load;
}

std::uint64_t Outbox::progress(std::uint64_t delivered) const {
  const std::lock_guard lock(mutex_);
  return std::min(delivered, messages_end_) + credits_received_;
}

bool Outbox::return_idle_loans() {
  const Change change(*this);
  if (closed_) return false;
  std::erase_if(borrowers_, [this](Lane* lane) {
    if (const std::size_t idle = lane->take_idle_excess()) write_control({frames::Return{lane->name, idle}});
    lane->is_borrower = lane->has_excess();
    return !lane->is_borrower;
  });
  return !borrowers_.empty();
}

void Outbox::shrink() {
  const std::lock_guard lock(mutex_);
  last_lane_ = nullptr;
  std::erase_if(lanes_, [](const auto& entry) {
    const Lane& lane = entry.second;
    return lane.is_as_new() && !lane.has_turn && !lane.is_behind_replies && !lane.is_borrower;
  });
  batch_.shrink();
  replies_.shrink();
  cancels_.shrink_to_fit();
  if (awaited_.empty()) awaited_.rehash(0);
}

void Outbox::end_requests(Leftovers& leftovers) {
  Change change(*this);
  if (closed_ || !std::exchange(takes_requests_, false)) return;
  for (auto& [name, lane] : lanes_) {
    if (lane.transfer.body) write_control({frames::Abort{name}});
    give_up_requests(lane, leftovers);
    set_short(lane, false);
  }
  write_control({frames::LastRequest{}});
}

void Outbox::give_up_requests(Lane& lane, Leftovers& leftovers) {
  if (auto [body, headers, call, offset] = std::exchange(lane.transfer, {}); body) {
    awaited_.erase(call);
    leftovers.add(lane.name, Outgoing{.body = std::move(body), .headers = std::move(headers), .call = call});
  }
  leftovers.add(lane.name, lane.clear());
}

void Outbox::drain(const frames::Close& farewell) {
  Change change(*this);
  if (closed_) return;
  farewell_ = {farewell.reason, std::string(farewell.text)};
  change.must_flush = true;
}

void Outbox::close(const std::optional<frames::Close>& farewell, Leftovers& leftovers) {
  Change change(*this);
  closed_ = true;
  farewell_.reset();
  change.must_flush = farewell && !has_finished_;
  if (change.must_flush) farewell_ = {farewell->reason, std::string(farewell->text)};
  has_finished_ = !farewell_;
  last_lane_ = nullptr;
  turns_.clear();
  borrowers_.clear();
  behind_replies_.clear();
  cancels_.clear();
  replies_have_turn_ = false;
  items_.clear();

  for (const CallId ticket : replies_.close(farewell_.has_value(), leftovers.why()))
    leftovers.add({}, Outgoing{.body = {}, .call = ticket});
  for (auto& [name, lane] : lanes_) give_up_requests(lane, leftovers);
  lanes_.clear();
  for (const CallId call : std::exchange(awaited_, {})) leftovers.add_unanswered(call);
}

void Outbox::on_closed(WriteBatch& batch, std::uint64_t written, Leftovers& leftovers) {
  const std::lock_guard lock(mutex_);
  batch.rewind();
  const std::uint64_t start = bytes_taken_ - batch.size();
  leftovers.add_sends_in(batch, written - std::min(written, start), start == 0);
  for (Finishing& send : std::exchange(finishing_, {})) {
    if (send.end > written) leftovers.add(send.lane, std::move(send.send));
  }
  leftovers.add_sends_in(batch_, 0, bytes_taken_ == 0);
  batch = {};
  batch_ = {};
}

}  // namespace rpcenv
