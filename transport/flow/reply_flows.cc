#include "transport/flow/reply_flows.h"

#include <algorithm>
#include <utility>

#include "serialization/frames/failure.h"
#include "transport/flow/stream_table.h"

namespace rpcenv {
namespace {

// Past this many times the limit, a droppable reply becomes `overloaded`.
constexpr std::size_t overload_factor = 8;
// A reply of up to this size is no larger than a failure that could replace it.
constexpr std::size_t never_replaced = 512;

BodyPtr unwanted() { return encode_failure({ErrorCode::cancelled, "nobody waited for its reply", Ran::yes}); }

BodyPtr overloaded(std::size_t queued) {
  return encode_failure(
      {ErrorCode::overloaded,
       fmt::format("its env dropped the reply, as {} bytes of replies wait for the asker to read them, which is "
                   "over {} times the limit (spark.rpc.replies.maxSize); reply with a token waits for room",
                   queued, overload_factor),
       Ran::yes});
}

}  // namespace

BodyPtr ReplyFlows::add_reply(std::string_view lane, CallId call, BodyPtr body, ReplyMode mode) {
  if (body->size() > never_replaced && calls_.is_cancelled(call)) body = unwanted();
  const auto stream = streams_.find({call, false});
  const bool follows_items = stream != streams_.end();
  if (!follows_items && unsent_small_.empty() && queue_.fits_at_once(*body)) {
    queue_.write_whole(frames::Reply{call, body->type(), body->size()}, body);
    calls_.close(call);
    return nullptr;
  }
  const auto flow = [&]() -> Replies& {
    if (follows_items) return stream->second;
    if (mode == ReplyMode::after_others) return after_others_;
    return size_of(*body) == small ? lane_named(lane).small : lane_named(lane).large;
  };
  const std::size_t queued = bytes_[size_of(*body)];
  const bool is_dropped = mode == ReplyMode::droppable && body->size() > never_replaced &&
                          queued > overload_factor * limit_ && !flow().messages.empty();
  if (is_dropped) body = overloaded(queued);
  if (size_of(*body) == small && !follows_items) unsent_small_.insert(next_serial_);
  count(*body, 1);
  queue_.add(flow(), {frames::Reply{call, body->type(), body->size()}, body, next_serial_++});
  return is_dropped ? body : nullptr;
}

void ReplyFlows::add_item(StreamEndId from, BodyPtr item) {
  const frames::Item head{from, item->type(), item->size()};
  if (!streams_.contains(from) && queue_.fits_at_once(*item)) return queue_.write_whole(head, item);
  Replies& flow = streams_.try_emplace(from, *this).first->second;
  flow.stream = from;
  queue_.add(flow, {head, std::move(item), 0, Reservation(link_.streams().unsent(), cost_of(head.size))});
}

bool ReplyFlows::add_signal(const frames::Stream& signal) {
  const auto found = streams_.find(signal.from);
  if (found == streams_.end() || signal.signal == StreamSignal::credit) return signal.signal == StreamSignal::abort;
  Flow& flow = found->second;
  if (signal.signal != StreamSignal::abort) return queue_.add(flow, {signal}), true;
  while (!flow.messages.empty() && !std::holds_alternative<frames::Reply>(flow.messages.front().head))
    queue_.abort_first(flow);
  return true;
}

bool ReplyFlows::Replies::prepare() {
  if (messages.empty()) return false;
  Message& first = messages.front();
  auto* const reply = std::get_if<frames::Reply>(&first.head);
  if (reply == nullptr) return true;
  if (reply->size > never_replaced && owner.calls_.is_cancelled(reply->call)) {
    if (written > 0) {
      owner.forget(first);
      owner.queue_.abort_first(*this);
      return prepare();
    }
    owner.count(*std::exchange(first.body, unwanted()), -1);
    owner.count(*first.body, 1);
    *reply = {reply->call, first.body->type(), first.body->size()};
  }
  if (this == &owner.after_others_) return owner.has_written(first.serial);
  return follows == nullptr || follows->messages.empty() || follows->messages.front().serial > first.serial;
}

void ReplyFlows::Replies::on_turn_end() {
  if (!messages.empty()) return owner.queue_.schedule(*this);
  if (stream) owner.streams_.erase(StreamEndId(*stream));
}

void ReplyFlows::count(const Body& reply, int sign) {
  bytes_[size_of(reply)] += sign * cost_of(reply.size());
  link_.set_reply_backlog(std::max(bytes_[small], bytes_[large]) > limit_);
}

void ReplyFlows::forget(const Flow::Message& message) {
  const auto* reply = std::get_if<frames::Reply>(&message.head);
  if (reply == nullptr) return;
  count(*message.body, -1);
  unsent_small_.erase(message.serial);
  calls_.close(reply->call);
}

ReplyFlows::Lane& ReplyFlows::lane_named(std::string_view name) {
  if (const auto found = lanes_.find(name); found != lanes_.end()) return found->second;
  if (lanes_.size() >= shrink_at_) shrink();
  return lanes_.try_emplace(std::string(name), *this).first->second;
}

bool ReplyFlows::is_paused(const Lane& lane) const {
  return (bytes_[small] > limit_ && !lane.small.messages.empty()) ||
         (bytes_[large] > limit_ && !lane.large.messages.empty());
}

bool ReplyFlows::must_pause(std::string_view lane, const std::function<void()>& resume) {
  const auto found = lanes_.find(lane);
  if (found == lanes_.end() || !is_paused(found->second)) return false;
  if (found->second.resumes.empty()) paused_.push_back(&found->second);
  found->second.resumes.push_back(resume);
  return true;
}

std::function<void()> ReplyFlows::take_resume() {
  const auto next = std::ranges::find_if_not(paused_, [this](const Lane* lane) { return is_paused(*lane); });
  if (next == paused_.end()) return nullptr;
  auto& resumes = (*next)->resumes;
  std::function<void()> resume = std::move(resumes.front());
  resumes.pop_front();
  if (resumes.empty()) paused_.erase(next);
  return resume;
}

void ReplyFlows::close(bool keeps_small) {
  streams_.clear();
  for (auto& [name, lane] : lanes_) {
    lane.large.messages.clear();
    if (!keeps_small) lane.small.messages.clear();
  }
  if (!keeps_small) after_others_.messages.clear();
  limit_ = SIZE_MAX;
  link_.set_reply_backlog(false);
}

void ReplyFlows::shrink() {
  std::erase_if(lanes_, [](const auto& entry) {
    const Lane& lane = entry.second;
    return lane.small.messages.empty() && lane.large.messages.empty() && lane.resumes.empty();
  });
  shrink_at_ = 2 * lanes_.size() + 16;
}

}  // namespace rpcenv
