#include "transport/flow/item_reader.h"

#include "transport/flow/stream.h"
#include "transport/flow/stream_table.h"

namespace rpcenv {
namespace {

// A window that is too small grows by this many times itself, so a long link is full after a few round trips.
constexpr std::size_t growth = 3;

}  // namespace

void ItemReader::attach(std::shared_ptr<Link> link, StreamEndId id) {
  const std::lock_guard lock(mutex_);
  link_ = std::move(link);
  id_ = id;
  has_started_ = id.is_asker;
  credit_.extension = Reservation(link_->streams().unread());
  if (id.is_asker) credit_.refund();
}

void ItemReader::start() {
  if (has_started_.load(std::memory_order_relaxed)) return;
  const std::lock_guard lock(mutex_);
  if (!link_ || has_ended_ || has_started_.exchange(true)) return;
  refund();
  serve_want();
}

bool ItemReader::charge(std::size_t cost) { return !has_gap_.load(std::memory_order_relaxed) && credit_.charge(cost); }

void ItemReader::push(std::span<BodyPtr> items) {
  const std::lock_guard lock(mutex_);
  if (has_ended_) return;
  for (BodyPtr& item : items) {
    held_ += cost_of(item->size());
    arrived_ += cost_of(item->size());
    items_.push_back(std::move(item));
  }
  skip_if_told();
  wake_if_ready();
}

void ItemReader::want(std::size_t cost) {
  const std::lock_guard lock(mutex_);
  was_asked_ = true;
  wanted_ = credit_.spent() + cost;
  serve_want();
}

bool ItemReader::take_back(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  return has_ended_ || credit_.take_back(bytes);
}

void ItemReader::end(const std::optional<RpcError>& error, Items items) {
  const std::lock_guard lock(mutex_);
  const bool is_first = !std::exchange(has_ended_, true);
  if (is_first || (items == Items::dropped && !error_)) error_ = error;
  if (is_first && !error && arrived_ < credit_.spent())
    error_.emplace(ErrorCode::bad_message, "the stream ends inside an item", Ran::yes);
  from_reserve_ = {};
  if (items == Items::dropped) {
    items_.clear();
    held_ = 0;
  }
  credit_.extension.resize(std::min(credit_.extension.size(), held_));
  wake_if_ready();
}

std::optional<BodyPtr> ItemReader::take() {
  const std::lock_guard lock(mutex_);
  if (!items_.empty()) return ++reads_, pop();
  if (!has_ended_) return std::nullopt;
  if (error_) throw RpcError(*error_);
  if (has_skipped_) throw RpcError(ErrorCode::invalid_argument, "finish has skipped the rest of its items", Ran::yes);
  has_given_end_ = true;
  return BodyPtr();
}

bool ItemReader::is_ready() const {
  const std::lock_guard lock(mutex_);
  return is_ready_locked();
}

std::optional<RpcError> ItemReader::failure() const {
  const std::lock_guard lock(mutex_);
  return error_;
}

bool ItemReader::has_clean_end() const {
  const std::lock_guard lock(mutex_);
  return has_ended_ && !error_;
}

std::optional<std::uint64_t> ItemReader::reads() const {
  const std::lock_guard lock(mutex_);
  return has_given_end_ ? std::nullopt : std::optional(reads_);
}

void ItemReader::wait(CallId ticket, std::uint64_t consumer) {
  const std::lock_guard lock(mutex_);
  if (waiting_ != 0) throw RpcError(ErrorCode::invalid_argument, "another read or finish is waiting already");
  waiting_ = ticket;
  consumer_ = consumer;
  serve_want();
  wake_if_ready();
}

void ItemReader::stop_waiting(CallId ticket) {
  const std::lock_guard lock(mutex_);
  if (waiting_ != ticket) return;
  waiting_ = 0;
  from_reserve_ = {};
}

void ItemReader::skip_the_rest() {
  const std::lock_guard lock(mutex_);
  if (waiting_ != 0) throw RpcError(ErrorCode::invalid_argument, "a read is still waiting");
  skips_ = true;
  skip_if_told();
}

void ItemReader::set_write_waits(bool waits) {
  const std::lock_guard lock(mutex_);
  write_waits_ = waits;
  if (waits) serve_want();
}

void ItemReader::resume() {
  const std::lock_guard lock(mutex_);
  serve_want();
}

bool ItemReader::are_both_blocked() const {
  const std::lock_guard lock(mutex_);
  return write_waits_ && waiting_ == 0 && is_want_unmet();
}

BodyPtr ItemReader::pop() {
  BodyPtr item = std::move(items_.front());
  items_.pop_front();
  const std::size_t cost = cost_of(item->size());
  held_ -= cost;
  credit_.consume(cost);
  if (from_reserve_.budget()) from_reserve_ = {};
  if (has_ended_) {
    if (items_.empty()) credit_.extension.resize(0);
  } else if (credit_.owed() >= (stream_window + credit_.extension.size()) / 4) {
    resize_to_fair_share(credit_.extension_in_use(), credit_.extension.size());
    refund();
  }
  return item;
}

void ItemReader::skip_if_told() {
  for (; skips_ && !items_.empty(); has_skipped_ = true) pop();
}

void ItemReader::serve_want() {
  if (wanted_ == 0 || !has_started_ || has_ended_) return;
  const bool is_dry = waiting_ != 0 && items_.empty();
  const bool must_buffer = !is_dry && write_waits_ && is_want_unmet();
  if (!items_.empty() && !must_buffer) return;

  Reservation& extension = credit_.extension;
  const std::size_t before = extension.size();
  const std::size_t needed = before + wanted_ - std::min(wanted_, credit_.granted() + credit_.owed());
  const std::size_t most = std::max(needed, before + (is_dry        ? growth
                                                      : must_buffer ? 1
                                                                    : 0) *
                                                         (stream_window + before));
  must_buffer ? extension.resize(before, most) : resize_to_fair_share(before, most);
  if (extension.size() < needed) {
    const bool has_reserve = is_dry && take_from_reserve(needed - before);
    extension.resize(has_reserve ? needed : before);
    if (must_buffer) stream_.on_both_blocked();
    if (!has_reserve) return;
  }
  if (is_dry) wanted_ = 0;
  refund();
}

bool ItemReader::take_from_reserve(std::size_t bytes) {
  if (consumer_ == blocked_thread) return true;
  if (!from_reserve_.budget()) from_reserve_ = Reservation(link_->streams().reserve_of(consumer_));
  return from_reserve_.request(bytes, [weak = stream_.weak_from_this()] {
    if (const auto stream = weak.lock()) stream->reader.resume();
  });
}

// A fair share leaves room for one more reader.
void ItemReader::resize_to_fair_share(std::size_t least, std::size_t most) {
  if (most == 0) return;
  const Budget& budget = *credit_.extension.budget();
  const std::size_t readers = budget.holders() + (credit_.extension.size() > 0 ? 0 : 1);
  credit_.extension.resize(least, std::clamp(budget.limit() / (readers + 1), least, most));
}

// A local writer takes its own lock, under which it calls this object.
void ItemReader::refund() {
  const std::size_t bytes = credit_.refund();
  if (bytes > 0)
    when_unlocked(
        [link = link_, credit = frames::Stream{id_, StreamSignal::credit, bytes}] { link->send_control({credit}); });
}

void ItemReader::wake_if_ready() {
  if (waiting_ != 0 && is_ready_locked()) listener_.on_admitted(std::exchange(waiting_, 0));
}

}  // namespace rpcenv
