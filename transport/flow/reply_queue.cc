#include "transport/flow/reply_queue.h"

#include <algorithm>
#include <utility>

#include "serialization/frames/failure.h"
#include "serialization/frames/frame_encoder.h"

namespace rpcenv {
namespace {

// A reply of up to this size is no larger than a failure that could take its place.
constexpr std::size_t never_replaced = 512;

BodyPtr unwanted() { return encode_failure({ErrorCode::cancelled, "nobody waited for its reply", Ran::yes}); }

std::ptrdiff_t weight_of(const Body& body) { return static_cast<std::ptrdiff_t>(body.size() + message_overhead); }

}  // namespace

void ReplyQueue::open(CallId call, std::string_view name) {
  Lane& lane = lane_named(name);
  if (calls_.open(call, {&lane})) ++lane.open_calls;
}

ReplyQueue::Lane& ReplyQueue::lane_named(std::string_view name) {
  if (last_lane_ != nullptr && last_lane_->first == name) return last_lane_->second;
  auto found = lanes_.find(name);
  if (found == lanes_.end()) {
    if (lanes_.size() >= shrink_at_) shrink();
    found = lanes_.try_emplace(std::string(name)).first;
  }
  last_lane_ = &*found;
  return found->second;
}

// A reply that is queued already is replaced when its turn comes.
void ReplyQueue::cancel(CallId call) {
  if (CancelWatcher watcher = calls_.cancel(call)) tell(std::move(watcher), cancelled_by_asker());
  const auto waiting = without_room_.find(call);
  if (waiting == without_room_.end()) return;
  news_.abandoned.push_back(waiting->second->serial);
  withdraw(call);
  add(call, unwanted(), ReplyMode::assured);
}

void ReplyQueue::watch(CallId call, CancelWatcher watcher) {
  if (!why_closed_ && !calls_.is_cancelled(call)) return calls_.watch(call, std::move(watcher));
  tell(std::move(watcher), why_closed_.value_or(cancelled_by_asker()));
}

void ReplyQueue::tell(CancelWatcher watcher, const RpcError& why) {
  news_.callbacks.emplace_back([watcher = std::move(watcher), why] { watcher(why); });
}

// Null if the call is not open or has its answer, as when a peer gives two asks one id.
ReplyQueue::Lane* ReplyQueue::begin_answer(CallId call) {
  Note* note = calls_.find(call);
  return note == nullptr || std::exchange(note->is_answered, true) ? nullptr : note->lane;
}

BodyPtr ReplyQueue::add(CallId call, BodyPtr body, ReplyMode mode) {
  Lane* lane = begin_answer(call);
  if (lane == nullptr) return nullptr;
  if (body->size() > never_replaced && calls_.is_cancelled(call)) body = unwanted();
  const Size size = size_of(*body);
  const bool may_drop = mode == ReplyMode::droppable && lane->bytes[size] > 0;
  BodyPtr failure = may_drop ? failure_past_limit(*body, bytes_[size]) : nullptr;
  enqueue(*lane, {call, failure ? failure : std::move(body)}, mode);
  return failure;
}

BodyPtr ReplyQueue::failure_past_limit(const Body& reply, std::size_t unsent) const {
  if (reply.size() <= never_replaced || unsent <= overload_factor * limit_) return nullptr;
  return encode_failure(
      {ErrorCode::overloaded,
       fmt::format("its env dropped the reply, as {} bytes of replies wait for the asker to read them, which is "
                   "over {} times the limit (spark.rpc.replies.maxSize); reply with a token waits for room",
                   unsent, overload_factor),
       Ran::yes});
}

void ReplyQueue::add_when_room(CallId call, BodyPtr body, CallId ticket) {
  Lane* lane = calls_.is_cancelled(call) ? nullptr : begin_answer(call);
  if (lane == nullptr) {
    news_.abandoned.push_back(ticket);
    return void(add(call, unwanted(), ReplyMode::assured));
  }
  const Size size = size_of(*body);
  Replies& line = lane->without_room[size];
  if (line.empty() && !is_past(*lane, size, limit_)) {
    news_.admitted.push_back(ticket);
    return enqueue(*lane, {call, std::move(body)}, ReplyMode::assured);
  }
  without_room_.emplace(call, line.insert(line.end(), {call, std::move(body), ticket, lane}));
  block(*lane);
}

bool ReplyQueue::withdraw(CallId call) {
  const auto waiting = without_room_.extract(call);
  if (!waiting) return false;
  const Replies::iterator reply = waiting.mapped();
  reply->lane->without_room[size_of(*reply->body)].erase(reply);
  calls_.find(call)->is_answered = false;
  return true;
}

bool ReplyQueue::hold(std::string_view name, const std::function<void()>& resume) {
  const auto found = lanes_.find(name);
  if (found == lanes_.end() || !is_held(found->second)) return false;
  found->second.resumers.push_back(resume);
  block(found->second);
  return true;
}

void ReplyQueue::enqueue(Lane& lane, Reply reply, ReplyMode mode) {
  const Size size = size_of(*reply.body);
  const bool follows_all = size == small && mode == ReplyMode::after_others;
  const bool is_next = follows_all ? small_.empty() : lane.small.empty() && batch_.size() < batch_size_;
  if (size == small && is_next) return write_whole(reply.call, reply.body);

  reply.serial = ++last_serial_;
  reply.lane = follows_all ? nullptr : &lane;
  Replies& queue = size == small ? small_ : lane.large;
  const auto position = queue.insert(queue.end(), std::move(reply));
  add_bytes(position->lane, size, weight_of(*position->body));
  if (follows_all) return;
  if (size == small) lane.small.push_back(position);
  if (!std::exchange(lane.has_turn, true)) turns_.push_back(&lane);
}

void ReplyQueue::add_bytes(Lane* lane, Size size, std::ptrdiff_t bytes) {
  bytes_[size] += static_cast<std::size_t>(bytes);
  if (lane != nullptr) lane->bytes[size] += static_cast<std::size_t>(bytes);
  is_past_limit_ = std::max(bytes_[small], bytes_[large]) > limit_;
}

void ReplyQueue::block(Lane& lane) {
  if (!std::exchange(lane.is_blocked, true)) blocked_.push_back(&lane);
}

// Replies that are made already get the room before asks that have not started.
void ReplyQueue::unblock() {
  std::erase_if(blocked_, [this](Lane* lane) {
    for (const Size size : {small, large}) {
      for (Replies& line = lane->without_room[size]; !line.empty() && !is_past(*lane, size, limit_); line.pop_front()) {
        without_room_.erase(line.front().call);
        news_.admitted.push_back(line.front().serial);
        enqueue(*lane, std::move(line.front()), ReplyMode::assured);
      }
    }
    if (is_held(*lane)) return false;
    std::ranges::move(std::exchange(lane->resumers, {}), std::back_inserter(news_.callbacks));
    lane->is_blocked = false;
    return true;
  });
}

void ReplyQueue::write_turn() {
  Lane& lane = *turns_.front();
  const std::size_t turn_end = batch_.size() + batch_size_ / 4;
  while (!lane.small.empty() && batch_.size() < turn_end) {
    write_small(lane.small.front());
    lane.small.pop_front();
    while (!small_.empty() && small_.front().lane == nullptr) write_small(small_.begin());
  }
  if (!lane.large.empty()) {
    const bool follows_small = !lane.small.empty() && lane.small.front()->serial < lane.large.front().serial;
    if (!follows_small) write_large(lane);
  }
  lane.has_turn = !lane.small.empty() || !lane.large.empty();
  lane.has_turn ? turns_.splice(turns_.end(), turns_, turns_.begin()) : turns_.pop_front();
  unblock();
}

void ReplyQueue::write_small(Replies::iterator reply) {
  const bool is_unwanted = reply->body->size() > never_replaced && calls_.is_cancelled(reply->call);
  write_whole(reply->call, is_unwanted ? unwanted() : reply->body);
  add_bytes(reply->lane, small, -weight_of(*reply->body));
  small_.erase(reply);
}

void ReplyQueue::write_large(Lane& lane) {
  const auto& [call, body, serial, unused] = lane.large.front();
  const bool has_begun = lane.written > 0;
  const bool gives_up = calls_.is_cancelled(call);
  const std::size_t length =
      gives_up || !may_interleave_ ? body->size() - lane.written : std::min(body->size() - lane.written, batch_size_);
  if (gives_up) {
    has_begun ? encode({frames::AbortReply{call}}, batch_) : write_whole(call, unwanted());
  } else {
    has_begun ? encode({frames::ReplyFragment{call}, length}, batch_)
              : encode(frames::Reply{call, body->type(), body->size()}, length, batch_);
    batch_.append(body, lane.written, length);
    batched_bytes_ += length;
  }
  add_bytes(&lane, large, -static_cast<std::ptrdiff_t>(length));
  lane.written += length;
  if (lane.written < body->size()) return;
  add_bytes(&lane, large, -static_cast<std::ptrdiff_t>(message_overhead));
  end(call);
  lane.written = 0;
  lane.large.pop_front();
}

void ReplyQueue::write_whole(CallId call, const BodyPtr& body) {
  encode(frames::Reply{call, body->type(), body->size()}, body->size(), batch_);
  batch_.append(body, 0, body->size());
  batched_bytes_ += body->size() + message_overhead;
  end(call);
}

void ReplyQueue::end(CallId call) {
  if (const auto note = calls_.close(call)) --note->lane->open_calls;
}

std::vector<CallId> ReplyQueue::close(bool keeps_small, const RpcError& why) {
  why_closed_ = why;
  for (auto& [call, watcher] : calls_.take_watchers()) tell(std::move(watcher), why);
  std::vector<CallId> tickets;
  for (Lane* lane : std::exchange(blocked_, {})) {
    for (Replies& line : lane->without_room) {
      for (const Reply& reply : std::exchange(line, {})) tickets.push_back(reply.serial);
    }
    std::ranges::move(std::exchange(lane->resumers, {}), std::back_inserter(news_.callbacks));
  }
  without_room_.clear();
  for (Lane* lane : turns_) {
    lane->large.clear();
    if (!keeps_small) lane->small.clear();
  }
  if (!keeps_small) {
    small_.clear();
    turns_.clear();
  }
  return tickets;
}

void ReplyQueue::shrink() {
  last_lane_ = nullptr;
  std::erase_if(lanes_, [](const auto& entry) { return entry.second.open_calls == 0 && !entry.second.is_blocked; });
  shrink_at_ = 2 * lanes_.size() + 16;
  calls_.shrink();
}

}  // namespace rpcenv
