#include "transport/flow/item_reader.h"

#include "transport/flow/stream.h"
#include "transport/flow/stream_table.h"

namespace rpcenv {
namespace {

// A window that is too small grows by this many times itself, so a long link is full after a few round trips.
constexpr std::size_t growth = 3;

}  // namespace

ItemReader::~ItemReader() {
  adjust_loan(0, 0);
  end_overdraft();
}

void ItemReader::attach(std::shared_ptr<Link> link, StreamEndId id) {
  const std::lock_guard lock(mutex_);
  link_ = std::move(link);
  id_ = id;
  has_started_ = id.is_asker;
  if (id.is_asker) granted_ = stream_window;
}

void ItemReader::start() {
  if (has_started_.load(std::memory_order_relaxed)) return;
  const std::lock_guard lock(mutex_);
  if (!link_ || has_ended_ || has_started_.exchange(true)) return;
  grant(stream_window);
  serve_want();
}

bool ItemReader::charge(std::size_t cost) {
  const std::uint64_t spent = spent_.load(std::memory_order_relaxed) + cost;
  if (spent > granted_.load() || has_gap_.load(std::memory_order_relaxed)) return false;
  spent_.store(spent, std::memory_order_release);
  return true;
}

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
  wanted_ = spent_ + cost;
  serve_want();
}

bool ItemReader::take_back(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (has_ended_) return true;
  if (bytes > loan_ || !charge(bytes)) return false;
  arrived_ += bytes;
  adjust_loan(loan_ - bytes, loan_ - bytes);
  return true;
}

void ItemReader::end(const std::optional<RpcError>& error, Items items) {
  const std::lock_guard lock(mutex_);
  const bool is_first = !std::exchange(has_ended_, true);
  if (is_first || (items == Items::dropped && !error_)) error_ = error;
  if (is_first && !error && arrived_ < spent_)
    error_.emplace(ErrorCode::bad_message, "the stream ends inside an item", Ran::yes);
  end_overdraft();
  if (items == Items::dropped) {
    items_.clear();
    held_ = 0;
  }
  adjust_loan(std::min(loan_, held_), std::min(loan_, held_));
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
  end_overdraft();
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

std::size_t ItemReader::window() const { return stream_window + loan_; }

BodyPtr ItemReader::pop() {
  BodyPtr item = std::move(items_.front());
  items_.pop_front();
  const std::size_t cost = cost_of(item->size());
  held_ -= cost;
  owed_ += cost;
  end_overdraft();
  if (has_ended_) {
    if (items_.empty()) adjust_loan(0, 0);
  } else if (owed_ >= window() / 4) {
    // A window that is past its share shrinks by what it does not refund.
    const std::size_t before = loan_;
    adjust_loan(loan_ - std::min(loan_, owed_), loan_);
    grant(std::exchange(owed_, 0) - (before - loan_));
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

  const std::size_t before = loan_;
  const std::size_t needed = before + (wanted_ - std::min(wanted_, granted_ + owed_));
  const std::size_t most = is_dry ? before + growth * window() : must_buffer ? before + window() : 0;
  adjust_loan(before, std::max(needed, most), must_buffer ? WindowPool::Share::all : WindowPool::Share::fair);
  if (loan_ < needed) {
    const bool is_overdrawn = is_dry && overdraw(needed - before);
    is_overdrawn ? adjust_loan(needed, needed) : adjust_loan(before, before);
    if (must_buffer) stream_.on_both_blocked();
    if (!is_overdrawn) return;
  }
  if (is_dry) wanted_ = 0;
  grant(std::exchange(owed_, 0) + loan_ - before);
}

bool ItemReader::overdraw(std::size_t bytes) {
  if (consumer_ == blocked_thread || overdrawn_ > 0) return true;
  overdraft_ = link_->streams().overdraft_of(consumer_);
  if (!overdraft_->admits(id_)) return false;
  overdraft_->add(overdrawn_ = bytes);
  return true;
}

void ItemReader::end_overdraft() {
  if (!overdraft_) return;
  overdraft_->remove(std::exchange(overdrawn_, 0));
  link_->streams().resume_readers(std::exchange(overdraft_, nullptr));
}

void ItemReader::adjust_loan(std::size_t least, std::size_t most, WindowPool::Share share) {
  if (loan_ > 0 || most > 0) loan_ = link_->streams().pool().adjust(loan_, least, most, share);
}

// A local writer takes its own lock, under which it calls this object.
void ItemReader::grant(std::size_t bytes) {
  if (bytes == 0 || !link_) return;
  granted_ += bytes;
  when_unlocked([link = link_, credit = frames::Stream{id_, StreamSignal::credit, bytes}] { link->signal(credit); });
}

void ItemReader::wake_if_ready() {
  if (waiting_ != 0 && is_ready_locked()) listener_.on_admitted(std::exchange(waiting_, 0));
}

}  // namespace rpcenv
