#include "transport/flow/outbox_lane.h"

#include <utility>

namespace rpcenv {

bool OutboxLane::fits(const Outgoing& message) const {
  const bool is_new_send = message.kind == Outgoing::Kind::send || message.kind == Outgoing::Kind::waiting_send;
  const std::size_t used = admitted_bytes_ + (is_new_send ? dead_bytes() : 0);
  return used == 0 || used + message.cost() <= context_.options.outbox_limit;
}

void OutboxLane::report_admitted(CallId call) const {
  when_unlocked([listener = context_.listener.get(), call] { listener->on_admitted(call); });
}

bool OutboxLane::push(Outgoing& message) {
  const bool others_wait = first_unadmitted_ != queue_.end();
  if (message.kind == Outgoing::Kind::send && (others_wait || !fits(message))) return false;
  if (message.kind == Outgoing::Kind::send) message.kind = Outgoing::Kind::accepted_send;
  queued_bytes_ += message.cost();
  const auto position = queue_.insert(queue_.end(), std::move(message));
  if (position->call != 0) calls_.emplace(position->call, Indexed{position, false});
  if (!others_wait) first_unadmitted_ = position;
  admit();
  return true;
}

void OutboxLane::admit() {
  for (; first_unadmitted_ != queue_.end() && fits(*first_unadmitted_); ++first_unadmitted_) {
    Outgoing& message = *first_unadmitted_;
    admitted_bytes_ += message.cost();
    if (message.kind == Outgoing::Kind::ask) {
      calls_.find(message.call)->second.is_admitted = true;
    } else if (message.kind == Outgoing::Kind::waiting_send) {
      calls_.erase(message.call);
      report_admitted(message.call);
      message = {.body = std::move(message.body),
                 .headers = std::move(message.headers),
                 .kind = Outgoing::Kind::accepted_send};
    }
  }
}

Outgoing OutboxLane::pop() {
  pay(queue_.front().cost());
  return remove(queue_.begin(), true);
}

bool OutboxLane::withdraw(CallId call) {
  const auto found = calls_.find(call);
  if (found == calls_.end()) return false;
  remove(found->second.position, found->second.is_admitted);
  return true;
}

Outgoing OutboxLane::remove(Position position, bool is_admitted) {
  Outgoing message = std::move(*position);
  if (position == queue_.begin()) wanted_ = false;
  if (position == first_unadmitted_) ++first_unadmitted_;
  queue_.erase(position);
  if (message.call != 0) calls_.erase(message.call);
  queued_bytes_ -= message.cost();
  if (is_admitted) admitted_bytes_ -= message.cost();
  admit();
  return message;
}

OutboxLane::Queue OutboxLane::clear() {
  Queue all;
  all.splice(all.end(), queue_);
  first_unadmitted_ = queue_.end();
  calls_.clear();
  queued_bytes_ = admitted_bytes_ = 0;
  return all;
}

std::size_t OutboxLane::take_want() {
  if (!is_short_of_credit() || std::exchange(wanted_, true)) return 0;
  // Ask for the whole first message. Small messages share one extension, so that each does not wait a round trip.
  return std::max(queue_.front().cost(), std::min(queued_bytes_, window_));
}

std::size_t OutboxLane::take_idle_excess() {
  const std::size_t idle = empty() ? give_up_above_window(std::min(least_credit_, credit_)) : 0;
  least_credit_ = credit_;
  return idle;
}

std::size_t OutboxLane::give_up_above_window(std::size_t level) {
  const std::size_t excess = level > window_ ? level - window_ : 0;
  credit_ -= excess;
  return excess;
}

}  // namespace rpcenv
