#include "transport/flow/item_writer.h"

#include "transport/flow/stream.h"
#include "transport/flow/stream_table.h"

namespace rpcenv {
namespace {

// A handler that writes this many items for nobody, and reads none, is taken to have read all that it wants.
constexpr std::size_t most_discarded_between_reads = 1000;

}  // namespace

void ItemWriter::attach(std::shared_ptr<Link> link, StreamEndId id) {
  const std::lock_guard lock(mutex_);
  link_ = std::move(link);
  id_ = id;
  credit_ = id.is_asker ? 0 : stream_window;
  room_ = Reservation(link_->streams().unsent());
  set_waits_for_credit(false);
  has_finished_ = false;
  send_waiting();
}

bool ItemWriter::has_heard() const {
  const std::lock_guard lock(mutex_);
  return has_heard_;
}

std::uint64_t ItemWriter::writes() const {
  const std::lock_guard lock(mutex_);
  return writes_;
}

void ItemWriter::add_credit(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  has_heard_ = true;
  credit_ += bytes;
  send_waiting();
}

void ItemWriter::return_idle_credit() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(is_idle_, true) || !waiting_.empty() || credit_ <= stream_window || error_) return;
  link_->send_control(
      {frames::Stream{id_, StreamSignal::give_back, std::exchange(credit_, stream_window) - stream_window}});
}

void ItemWriter::resume() {
  const std::lock_guard lock(mutex_);
  send_waiting();
}

bool ItemWriter::try_write(const BodyPtr& item, std::size_t size, Flush flush) {
  const std::lock_guard lock(mutex_);
  check_open();
  return link_ && waiting_.empty() && send_if_paid(item, size, flush);
}

void ItemWriter::write(BodyPtr item, std::size_t size, CallId ticket) {
  const std::lock_guard lock(mutex_);
  check_open();
  waiting_.push_back({std::move(item), size, ticket});
  send_waiting();
}

void ItemWriter::finish(AfterLast then) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(is_finishing_, true)) return;
  after_last_ = std::move(then);
  error_ ? tell_of_last() : send_waiting();
}

bool ItemWriter::release(std::function<void(CallId)> then) {
  const std::lock_guard lock(mutex_);
  if (!is_finishing_ || error_ || (writes_ == 0 && waiting_.empty())) return false;
  is_released_ = true;
  after_last_ = [this, alive = stream_.shared_from_this(),
                 then = std::move(then)](const std::optional<RpcError>& error) {
    if (error) return;
    link_->send_control({frames::Stream{id_, StreamSignal::release}});
    then(id_.call);
  };
  if (has_finished_) tell_of_last();
  return true;
}

void ItemWriter::discard_the_rest() {
  const std::lock_guard lock(mutex_);
  discards_ = true;
  send_waiting();
}

void ItemWriter::discard() {
  const std::optional<std::uint64_t> reads = stream_.reader.reads();
  if (reads && std::exchange(reads_seen_, *reads) != *reads) discarded_since_read_ = 0;
  if (!reads || ++discarded_since_read_ > most_discarded_between_reads)
    throw RpcError(ErrorCode::cancelled, "its asker has dropped it, and reads no more", Ran::yes);
}

void ItemWriter::fail(const RpcError& why, Items items) {
  const std::lock_guard lock(mutex_);
  // The handler's reply, or the asker's release, is on its way behind all its items.
  if (has_finished_ && (!id_.is_asker || is_released_)) return;
  if (!error_) fail_locked(why);
  if (link_ && items == Items::dropped) link_->send_control({frames::Stream{id_, StreamSignal::abort}});
}

void ItemWriter::check_open() const {
  if (error_) throw RpcError(*error_);
  if (is_finishing_) throw RpcError(ErrorCode::invalid_argument, "this end has said that it writes no more", Ran::yes);
}

bool ItemWriter::send_if_paid(const BodyPtr& item, std::size_t size, Flush flush) {
  if (const auto fault = link_->check_size("item", size)) throw RpcError(*fault);
  if (discards_) return discard(), true;
  const std::size_t cost = cost_of(size);
  if (cost > credit_ || !has_room_for(cost)) return false;
  is_idle_ = false;
  if (!item) {
    room_.resize(cost);
    return true;
  }
  credit_ -= cost;
  ++writes_;
  link_->send_item(id_, item, flush);
  room_.resize(0);
  return true;
}

bool ItemWriter::has_room_for(std::size_t cost) {
  const Budget& unsent = *room_.budget();
  if (unsent.waiters() == 0 && unsent.free() > 0) return true;
  return room_.request(cost, [weak = stream_.weak_from_this()] {
    if (const auto stream = weak.lock()) stream->writer.resume();
  });
}

void ItemWriter::set_waits_for_credit(bool waits) {
  if (std::exchange(has_asked_, waits) != waits && id_.is_asker) stream_.reader.set_write_waits(waits);
}

void ItemWriter::send_waiting() try {
  if (!link_ || error_) return;
  for (; !waiting_.empty(); waiting_.pop_front(), set_waits_for_credit(false)) {
    const auto& [item, size, ticket] = waiting_.front();
    if (!send_if_paid(item, size, Flush::posted)) {
      const bool lacks_credit = cost_of(size) > credit_;
      const bool must_ask = lacks_credit && !has_asked_;
      set_waits_for_credit(lacks_credit);
      if (must_ask) link_->send_control({frames::Stream{id_, StreamSignal::want, cost_of(size)}});
      return;
    }
    listener_.on_admitted(ticket);
  }
  if (!is_finishing_ || std::exchange(has_finished_, true)) return;
  room_.resize(0);
  if (id_.is_asker) link_->send_control({frames::Stream{id_, StreamSignal::end}});
  tell_of_last();
} catch (const RpcError& why) {
  fail_locked(why);
  when_unlocked([stream = stream_.shared_from_this(), why] { stream->abort(why); });
}

void ItemWriter::fail_locked(const RpcError& why) {
  error_ = why;
  room_.resize(0);
  for (const Write& write : std::exchange(waiting_, {}))
    listener_.on_undelivered({}, {.body = {}, .call = write.ticket}, why);
  tell_of_last();
}

void ItemWriter::tell_of_last() {
  if (after_last_) when_unlocked([then = std::exchange(after_last_, nullptr), error = error_] { then(error); });
}

}  // namespace rpcenv
