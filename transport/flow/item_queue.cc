#include "transport/flow/item_queue.h"

#include "serialization/frames/frame_encoder.h"

namespace rpcenv {

void ItemQueue::add(StreamEndId from, BodyPtr item) {
  std::size_t written = 0;
  const bool fits_batch = item->size() <= batch_size_ / 4 && batch_.size() < batch_size_;
  if (fits_batch && !lines_.contains(from)) return void(write_part(from, item, written));
  const std::size_t cost = cost_of(item->size());
  lines_[from].entries.emplace_back(Item{std::move(item), Reservation(unsent_, cost)});
}

BodyPtr ItemQueue::follow_with(CallId call, BodyPtr reply, ReplyMode mode) {
  BodyPtr failure = mode == ReplyMode::droppable
                        ? replies_.failure_past_limit(*reply, reply_bytes_ + replies_.unsent_bytes())
                        : nullptr;
  if (failure) reply = failure;
  lines_.at({call, false}).entries.emplace_back(Reply{reply});
  reply_bytes_ += reply->size();
  return failure;
}

void ItemQueue::pass_on(CallId call, const Reply& reply) {
  reply_bytes_ -= reply.body->size();
  replies_.add(call, reply.body, ReplyMode::assured);
}

void ItemQueue::drop(StreamEndId from) {
  const auto line = lines_.extract(from);
  if (!line) return;
  if (line.mapped().written > 0) encode({frames::Stream{from, StreamSignal::abort}}, batch_);
  for (const auto& entry : line.mapped().entries) {
    if (const auto* failure = std::get_if<Reply>(&entry)) pass_on(from.call, *failure);
  }
}

void ItemQueue::write_turn() {
  auto next = lines_.upper_bound(last_turn_);
  if (next == lines_.end()) next = lines_.begin();
  const StreamEndId from = last_turn_ = next->first;
  Line& line = next->second;
  for (const std::size_t turn_end = batch_.size() + batch_size_ / 4; !line.entries.empty() && batch_.size() < turn_end;
       line.entries.pop_front()) {
    auto& entry = line.entries.front();
    if (const auto* item = std::get_if<Item>(&entry); item != nullptr && !write_part(from, item->body, line.written))
      return;
    if (const auto* signal = std::get_if<frames::Stream>(&entry)) encode({*signal}, batch_);
    if (const auto* reply = std::get_if<Reply>(&entry)) pass_on(from.call, *reply);
  }
  if (line.entries.empty()) lines_.erase(next);
}

// Returns whether that was the last part. A piece of a file, with its few bytes of fields, needs no second frame.
bool ItemQueue::write_part(StreamEndId from, const BodyPtr& item, std::size_t& written) {
  const std::size_t left = item->size() - written;
  const std::size_t length = left <= batch_size_ + message_overhead ? left : batch_size_;
  written == 0 ? encode(frames::Item{from, item->type(), item->size()}, length, batch_)
               : encode({frames::Stream{from, StreamSignal::more}, length}, batch_);
  batch_.append(item, written, length);
  written = length == left ? 0 : written + length;
  return written == 0;
}

}  // namespace rpcenv
