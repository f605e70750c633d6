#include "transport/streams/item_writer.h"

#include "transport/streams/stream.h"
#include "transport/streams/window_pool.h"

namespace rpcenv {

void ItemWriter::attach(std::shared_ptr<Link> link, StreamEndId id) {
  const std::lock_guard lock(mutex_);
  link_ = std::move(link);
  id_ = id;
  credit_ = id.is_asker ? 0 : stream_window;
  has_asked_ = has_finished_ = false;
  send_waiting();
}

bool ItemWriter::has_heard() const {
  const std::lock_guard lock(mutex_);
  return has_heard_;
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
  link_->signal({id_, StreamSignal::give_back, std::exchange(credit_, stream_window) - stream_window});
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

void ItemWriter::fail(const RpcError& why, Items items) {
  const std::lock_guard lock(mutex_);
  // The handler's reply is on its way, behind all its items.
  if (has_finished_ && !id_.is_asker) return;
  if (!error_) fail_locked(why);
  if (link_ && items == Items::dropped) link_->drop_items(id_);
}

void ItemWriter::check_open() const {
  if (error_) throw RpcError(*error_);
  if (is_finishing_) throw RpcError(ErrorCode::invalid_argument, "this end has said that it writes no more", Ran::yes);
}

bool ItemWriter::send_if_paid(const BodyPtr& item, std::size_t size, Flush flush) {
  link_->check_item(size);
  const std::size_t cost = cost_of(size);
  if (cost > credit_) return false;
  is_idle_ = false;
  if (!item) return true;
  credit_ -= cost;
  link_->send_item(id_, item, flush);
  return true;
}

void ItemWriter::send_waiting() try {
  if (!link_ || error_) return;
  for (; !waiting_.empty(); waiting_.pop_front(), has_asked_ = false) {
    const auto& [item, size, ticket] = waiting_.front();
    if (!send_if_paid(item, size, Flush::posted)) {
      if (!std::exchange(has_asked_, true)) link_->signal({id_, StreamSignal::want, cost_of(size)});
      return;
    }
    listener_.on_admitted(ticket);
  }
  if (!is_finishing_ || std::exchange(has_finished_, true)) return;
  if (id_.is_asker) link_->signal({id_, StreamSignal::end});
  tell_of_last();
} catch (const RpcError& why) {
  fail_locked(why);
  when_unlocked([stream = stream_.shared_from_this(), why] { stream->abort(why); });
}

void ItemWriter::fail_locked(const RpcError& why) {
  error_ = why;
  for (const Write& write : std::exchange(waiting_, {}))
    listener_.on_undelivered({}, {.body = {}, .call = write.ticket}, why);
  tell_of_last();
}

void ItemWriter::tell_of_last() {
  if (after_last_) when_unlocked([then = std::exchange(after_last_, nullptr), error = error_] { then(error); });
}

}  // namespace rpcenv
