#include "transport/peers/local_link.h"

#include <utility>

#include "transport/flow/stream.h"

namespace rpcenv {

LocalLink::LocalLink(std::shared_ptr<TransportContext> context, Peer self, std::string_view lane)
    : Link(context->options.max_message_size, {}),
      context_(std::move(context)),
      account_(context_->budget(lane), *this, context_->options.window),
      lane_(*context_, context_->options.window) {
  set_peer(std::move(self));
}

std::size_t LocalLink::queued_requests() const {
  const std::lock_guard lock(mutex_);
  return lane_.size();
}

Offer LocalLink::offer(std::string_view /*lane*/, Outgoing& message, Flush /*flush*/) noexcept {
  const std::lock_guard lock(mutex_);
  if (lane_.pay_at_once(message)) {
    hand_over(std::move(message));
    return Offer::taken;
  }
  if (!lane_.push(message)) return Offer::full;
  pump();
  return Offer::taken;
}

Stage LocalLink::withdraw(std::string_view /*lane*/, CallId call) {
  const std::lock_guard lock(mutex_);
  if (!lane_.withdraw(call)) {
    open_calls_.cancel(call);
    return Stage::reply;
  }
  pump();
  return Stage::outbox;
}

BodyPtr LocalLink::reply(std::string_view /*lane*/, CallId call, BodyPtr body, Flush /*flush*/,
                         ReplyMode /*mode*/) noexcept {
  {
    const std::lock_guard lock(mutex_);
    open_calls_.close(call);
  }
  Arrival arrival{.body = std::move(body), .call = call};
  context_->listener->on_arrivals(*this, {&arrival, 1});
  return nullptr;
}

bool LocalLink::is_cancelled(CallId call) const {
  if (!open_calls_.any_cancelled()) return false;
  const std::lock_guard lock(mutex_);
  return open_calls_.is_cancelled(call);
}

void LocalLink::watch(CallId call, CancelWatcher watcher) {
  const std::lock_guard lock(mutex_);
  open_calls_.watch(call, std::move(watcher));
}

void LocalLink::send_item(StreamEndId from, BodyPtr item, Flush /*flush*/) {
  const auto stream = streams_.find(from.other_end());
  if (stream && stream->reader.charge(cost_of(item->size()))) stream->reader.push({&item, 1});
}

void LocalLink::send_control(const Frame& frame) {
  if (const auto* signal = std::get_if<frames::Stream>(&frame.kind)) return streams_.on_signal(*signal);
  const std::lock_guard lock(mutex_);
  lane_.add_credit(std::get<frames::Credit>(frame.kind).bytes);
  pump();
}

void LocalLink::pump() {
  if (account_.self.expired()) account_.self = std::shared_ptr<LaneAccount>(shared_from_this(), &account_);
  while (lane_.can_pop()) hand_over(lane_.pop());
  if (lane_.has_excess()) std::ignore = account_.take_back(lane_.take_excess());
  if (const std::size_t want = lane_.take_want()) account_.want(want);
  while_queued_ = lane_.empty() ? nullptr : shared_from_this();
}

void LocalLink::hand_over(Outgoing message) {
  const std::size_t cost = message.cost();
  std::ignore = account_.charge(cost);
  Arrival arrival{.body = std::move(message.body),
                  .credit = SpentCredit({shared_from_this(), &account_}, cost),
                  .headers = std::move(message.headers),
                  .opens_stream = message.opens_stream};
  if (message.kind == Outgoing::Kind::ask) {
    arrival.call = message.call;
    arrival.deadline = message.deadline;
    open_calls_.open(message.call);
  }
  context_->listener->on_arrivals(*this, {&arrival, 1});
}

}  // namespace rpcenv
