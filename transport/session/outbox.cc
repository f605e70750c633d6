#include "transport/session/outbox.h"

#include <algorithm>
#include <utility>

#include "serialization/frames/frame_encoder.h"

namespace rpcenv {
namespace {

// A peer can be owed a few control frames for each of its lanes.
constexpr std::size_t control_bytes_per_lane = 512;
constexpr std::size_t spare_control_bytes = std::size_t{1} << 20U;

std::chrono::microseconds time_left(const Outgoing& message, const TransportContext& context) {
  if (message.kind != Outgoing::Kind::ask || message.deadline == never) return {};
  const TimePoint now = message.now == TimePoint() ? context.now() : message.now;
  return std::max(std::chrono::ceil<std::chrono::microseconds>(message.deadline - now), std::chrono::microseconds(1));
}

}  // namespace

/// Holds the lock. At its end it unlocks, and starts a flush if one is due.
class Outbox::Change {
 public:
  explicit Change(Outbox& outbox, Flush flush = Flush::posted) : outbox_(outbox), flush_(flush) {
    outbox.mutex_.lock();
  }
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;

  ~Change() {
    const bool starts_flush = outbox_.must_write() && !std::exchange(outbox_.flushing_, true);
    outbox_.mutex_.unlock();
    if (const auto channel = starts_flush ? outbox_.channel_.lock() : nullptr) channel->flush(flush_);
  }

  /// A send or an item has been added to a batch that had `size` bytes. The cork may hold it, unless its sender writes
  /// it anyway. The sender writes a full batch too, since waking a thread for each costs more.
  void note_one_way_message(std::size_t size) {
    if (flush_ == Flush::now) return;
    outbox_.cork_.count(outbox_.queue_.batch.size() - size);
    if (outbox_.cork_.is_full()) flush_ = Flush::now;
  }

 private:
  const LockScope until_flushed_;
  Outbox& outbox_;
  Flush flush_;
};

Outbox::Outbox(TransportContext& context, Link& link, std::weak_ptr<Channel> channel, const frames::Hello& hello)
    : context_(context),
      link_(link),
      channel_(std::move(channel)),
      queue_(context.options.batch_size),
      last_taken_(context.now()),
      replies_(link, queue_, open_calls_, context.options.reply_limit) {
  encode_magic(queue_.batch);
  encode({hello}, queue_.batch);
}

void Outbox::on_hello(const frames::Hello& hello) {
  const std::lock_guard lock(mutex_);
  window_ = hello.window;
  queue_.fragments_replies = (hello.features & features::interleaved_replies) != 0;
}

Outbox::Lane& Outbox::lane_named(std::string_view name) {
  if (last_lane_ != nullptr && last_lane_->name == name) return *last_lane_;
  auto found = lanes_.find(name);
  if (found == lanes_.end()) {
    const auto dead_letters = context_.dead_letter_bytes(link_.peer().id, name);
    dead_letters->watch([this, weak = link_.weak_from_this(), lane = std::string(name)] {
      if (const auto alive = weak.lock()) on_fewer_dead_letters(lane);
    });
    found = lanes_.try_emplace(std::string(name), *this, dead_letters).first;
    found->second.name = found->first;
  }
  last_lane_ = &found->second;
  return *last_lane_;
}

Offer Outbox::offer(std::string_view name, Outgoing& message, Flush flush) noexcept {
  Change change(*this, flush);
  if (closed_ || !takes_requests_) return Offer::closed;
  Lane& lane = lane_named(name);
  message.after_reply = replies_.mark();
  if (message.after_reply == 0 && lane.messages.empty() && queue_.fits_at_once(*message.body) &&
      lane.waiting.pay_at_once(message)) {
    const std::size_t before = queue_.batch.size();
    queue_.write_whole(begin_request(lane, message), message.body);
    if (message.kind != Outgoing::Kind::ask) change.note_one_way_message(before);
    return Offer::taken;
  }
  message.now = {};
  if (!lane.waiting.push(message)) return Offer::full;
  reconsider(lane);
  return Offer::taken;
}

// NOLINTNEXTLINE(bugprone-exception-escape): a lane's flow holds only requests
Stage Outbox::withdraw(std::string_view name, CallId call) noexcept {
  const Change change(*this);
  if (closed_) return Stage::reply;
  Lane& lane = lane_named(name);
  if (!lane.messages.empty() && lane.current_call() == call) {
    lane.take_current();
  } else if (!lane.waiting.withdraw(call)) {
    if (awaited_.erase(call) > 0) queue_.has_room() ? write_control({frames::Cancel{call}}) : cancels_.push_back(call);
    return Stage::reply;
  }
  reconsider(lane);
  return Stage::outbox;
}

BodyPtr Outbox::reply(std::string_view name, CallId call, BodyPtr body, Flush flush, ReplyMode mode) noexcept {
  const Change change(*this, flush);
  return closed_ ? nullptr : replies_.add_reply(name, call, std::move(body), mode);
}

bool Outbox::must_pause(std::string_view name, const std::function<void()>& resume) {
  const std::lock_guard lock(mutex_);
  return replies_.must_pause(name, resume);
}

void Outbox::watch(CallId call, CancelWatcher watcher) {
  const std::lock_guard lock(mutex_);
  open_calls_.watch(call, std::move(watcher));
}

void Outbox::send_item(StreamEndId from, BodyPtr item, Flush flush) noexcept {
  Change change(*this, flush);
  if (closed_) return;
  const std::size_t before = queue_.batch.size();
  replies_.add_item(from, std::move(item));
  change.note_one_way_message(before);
}

void Outbox::send_control(const Frame& frame) noexcept {
  const Change change(*this);
  const auto* signal = std::get_if<frames::Stream>(&frame.kind);
  if (!closed_ && (signal == nullptr || !replies_.add_signal(*signal))) write_control(frame);
}

void Outbox::add_credit(std::string_view name, std::size_t bytes) {
  const Change change(*this);
  if (closed_) return;
  // An unknown lane has its whole window, so it needs no entry. A peer must not add entries without end.
  if (lanes_.size() >= context_.options.max_lanes && !lanes_.contains(name))
    return write_control({frames::Return{name, bytes}});
  Lane& lane = lane_named(name);
  lane.waiting.add_credit(bytes);
  ++credits_received_;
  reconsider(lane);
  if (lane.waiting.has_excess() && !std::exchange(lane.has_extension, true)) extended_.push_back(&lane);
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
    if (arrival.credit) {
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

void Outbox::on_fewer_dead_letters(const std::string& name) {
  const Change change(*this);
  const auto found = lanes_.find(name);
  if (found == lanes_.end()) return;
  found->second.waiting.admit();
  reconsider(found->second);
}

// After any change to a lane: it gets a turn if it can write, and otherwise asks for credit.
void Outbox::reconsider(Lane& lane) {
  set_lacks_credit(lane, lane.messages.empty() && lane.waiting.is_short_of_credit());
  if (lane.lacks_credit && queue_.has_room()) ask_for_credit(lane);
  if (!lane.messages.empty() || lane.waiting.can_pop() || lane.waiting.must_ask_for_credit()) queue_.schedule(lane);
}

void Outbox::ask_for_credit(Lane& lane) {
  // Credit that is too little to use may be just what another sender waits for.
  if (const std::size_t excess = lane.waiting.take_excess()) write_control({frames::Return{lane.name, excess}});
  if (const std::size_t want = lane.waiting.take_want()) write_control({frames::Want{lane.name, want}});
}

void Outbox::set_lacks_credit(Lane& lane, bool lacks_credit) {
  if (std::exchange(lane.lacks_credit, lacks_credit) == lacks_credit) return;
  if (lacks_credit && short_lanes_++ == 0) short_since_ = context_.now();
  if (!lacks_credit && --short_lanes_ == 0) credit_wait_ += context_.now() - short_since_;
}

bool Outbox::Lane::prepare() {
  if (!messages.empty()) return true;
  if (waiting.is_short_of_credit()) outbox.ask_for_credit(*this);
  if (!waiting.can_pop() || !outbox.replies_.has_written(waiting.front().after_reply)) return false;
  Outgoing next = waiting.pop();
  const frames::Request head = outbox.begin_request(*this, next);
  if (outbox.queue_.fits_at_once(*next.body)) return outbox.queue_.write_whole(head, next.body), true;
  messages.push_back({head, std::move(next.body)});
  headers = std::move(next.headers);
  return true;
}

void Outbox::Lane::on_written() {
  if (written > 0 && current_call() == 0) {
    const std::uint64_t end = outbox.bytes_taken_ + outbox.queue_.batch.size();
    outbox.finishing_.push_back({std::string(name), {messages.front().body, headers}, end});
  }
  headers = nullptr;
}

Outgoing Outbox::Lane::take_current() {
  Outgoing request{.body = messages.front().body, .headers = std::move(headers), .call = current_call()};
  outbox.awaited_.erase(request.call);
  outbox.queue_.abort_first(*this);
  return request;
}

// Writes the preface if there is one. The caller must write the returned frame next.
frames::Request Outbox::begin_request(const Lane& lane, const Outgoing& message) {
  if (const BodyPtr& headers = message.headers; headers || message.opens_stream) {
    encode({frames::Preface{message.opens_stream}, headers ? headers->size() : 0}, queue_.batch);
    if (headers) queue_.batch.append(headers, 0, headers->size());
  }
  const CallId call = message.kind == Outgoing::Kind::ask ? message.call : 0;
  if (call != 0) awaited_.insert(call);
  return {lane.name, call, message.body->type(), message.body->size(), time_left(message, context_)};
}

bool Outbox::must_write() const {
  return queue_.batch.size() > cork_.held_bytes() || !queue_.empty() || !cancels_.empty() || close_frame_;
}

Duration Outbox::begin_hold(bool has_read) {
  const std::lock_guard lock(mutex_);
  return cork_.begin_hold(has_read);
}

void Outbox::end_hold() {
  const Change change(*this, Flush::now);
  cork_.end_hold();
}

bool Outbox::take(WriteBatch& batch) {
  batch.clear();
  const std::lock_guard lock(mutex_);
  std::erase_if(finishing_, [this](const Finishing& send) { return send.end <= bytes_taken_; });
  if (cork_.held_bytes() > 0 && !must_write()) return flushing_ = false;
  cork_.on_batch_taken();
  WriteBatch& next = queue_.batch;
  for (const std::size_t end = next.size() + queue_.turn_size(); !cancels_.empty() && next.size() < end;
       cancels_.pop_back())
    encode({frames::Cancel{cancels_.back()}}, next);
  queue_.fill_batch();
  link_.set_write_backlog(!queue_.empty());
  resume_paused();
  const auto is_empty = [](const auto& entry) { return entry.second.waiting.empty(); };
  if (close_frame_ && queue_.empty() && std::ranges::all_of(lanes_, is_empty)) {
    write_control({frames::Close{close_frame_->reason, close_frame_->text}});
    close_frame_.reset();
    cancels_.clear();
    closed_ = has_finished_ = true;
  }
  if (next.size() > std::exchange(batched_control_bytes_, 0)) messages_end_ = bytes_taken_ + next.size();
  flushing_ = !next.empty();
  if (!flushing_) return false;
  std::swap(batch, next);
  bytes_taken_ += batch.size();
  context_.bytes_sent += batch.size();
  last_taken_ = context_.now();
  return true;
}

// One at a time, since each may queue a reply that uses up the room.
void Outbox::resume_paused() {
  std::function<void()> first = replies_.take_resume();
  if (!first) return;
  when_unlocked([this, alive = link_.shared_from_this(), resume = std::move(first)]() mutable {
    while (resume) {
      std::exchange(resume, nullptr)();
      const std::lock_guard lock(mutex_);
      resume = replies_.take_resume();
    }
  });
}

void Outbox::write_control(const Frame& frame) {
  const std::size_t before = queue_.batch.size();
  encode(frame, queue_.batch);
  batched_control_bytes_ += queue_.batch.size() - before;
}

TimePoint Outbox::last_taken() const {
  const std::lock_guard lock(mutex_);
  return last_taken_;
}

std::uint64_t Outbox::bytes_batched() const {
  const std::lock_guard lock(mutex_);
  return bytes_taken_ + queue_.batch.size();
}

bool Outbox::is_clogged() const {
  const std::lock_guard lock(mutex_);
  return batched_control_bytes_ > spare_control_bytes + control_bytes_per_lane * context_.options.max_lanes;
}

Outbox::Load Outbox::load() const {
  const std::lock_guard lock(mutex_);
  Load load{.unsent_reply_bytes = replies_.queued_bytes(),
            .lanes_short_of_credit = short_lanes_,
            .awaited_replies = awaited_.size(),
            .bytes_taken = bytes_taken_,
            .credit_wait = credit_wait_ + (short_lanes_ > 0 ? context_.now() - short_since_ : Duration::zero())};
  for (const auto& [name, lane] : lanes_) load.queued_bytes += lane.waiting.queued_bytes();
  return load;
}

std::uint64_t Outbox::progress(std::uint64_t delivered) const {
  const std::lock_guard lock(mutex_);
  return std::min(delivered, messages_end_) + credits_received_;
}

bool Outbox::return_unused_credit() {
  const Change change(*this);
  if (closed_) return false;
  std::erase_if(extended_, [this](Lane* lane) {
    if (const std::size_t idle = lane->waiting.take_idle_excess()) write_control({frames::Return{lane->name, idle}});
    lane->has_extension = lane->waiting.has_excess();
    return !lane->has_extension;
  });
  return !extended_.empty();
}

void Outbox::shrink() {
  const std::lock_guard lock(mutex_);
  last_lane_ = nullptr;
  std::erase_if(lanes_, [](const auto& entry) {
    const Lane& lane = entry.second;
    return lane.waiting.is_as_new() && !lane.is_linked() && !lane.has_extension;
  });
  queue_.batch.shrink();
  replies_.shrink();
  open_calls_.shrink();
  cancels_.shrink_to_fit();
  if (awaited_.empty()) awaited_.rehash(0);
}

void Outbox::end_requests(UnfinishedCalls& unfinished) {
  const Change change(*this);
  if (closed_ || !std::exchange(takes_requests_, false)) return;
  for (auto& [name, lane] : lanes_) give_up_requests(lane, unfinished);
  write_control({frames::LastRequest{}});
}

void Outbox::give_up_requests(Lane& lane, UnfinishedCalls& unfinished) {
  if (!lane.messages.empty()) unfinished.add(lane.name, lane.take_current());
  unfinished.add(lane.name, lane.waiting.clear());
  set_lacks_credit(lane, false);
}

void Outbox::drain(const frames::Close& close_frame) {
  const Change change(*this);
  if (!closed_) close_frame_ = {close_frame.reason, std::string(close_frame.text)};
}

void Outbox::close(const std::optional<frames::Close>& close_frame, UnfinishedCalls& unfinished) {
  const Change change(*this);
  closed_ = true;
  close_frame_.reset();
  if (close_frame && !has_finished_) close_frame_ = {close_frame->reason, std::string(close_frame->text)};
  has_finished_ = !close_frame_;
  last_lane_ = nullptr;
  extended_.clear();
  cancels_.clear();
  open_calls_.on_link_end(unfinished.why());
  replies_.close(close_frame_.has_value());
  resume_paused();
  for (auto& [name, lane] : lanes_) give_up_requests(lane, unfinished);
  lanes_.clear();
  for (const CallId call : std::exchange(awaited_, {})) unfinished.add_unanswered(call);
}

void Outbox::on_closed(WriteBatch& batch, std::uint64_t written, UnfinishedCalls& unfinished) {
  const std::lock_guard lock(mutex_);
  batch.rewind();
  const std::uint64_t start = bytes_taken_ - batch.size();
  unfinished.add_sends_in(batch, written - std::min(written, start), start == 0);
  for (Finishing& send : std::exchange(finishing_, {})) {
    if (send.end > written) unfinished.add(send.lane, std::move(send.send));
  }
  unfinished.add_sends_in(queue_.batch, 0, bytes_taken_ == 0);
  batch = {};
  queue_.batch = {};
}

}  // namespace rpcenv
