#include "rpcenv/meters/endpoint_meter.h"

#include <algorithm>

#include "serialization/base/text.h"

namespace rpcenv::detail {
namespace {

// In each tick of the coarse clock a worker times its first messages, and then one in so many.
constexpr std::uint32_t timed_first = 16;
// A prime, so that it falls on every place in a batch.
constexpr std::uint32_t then_one_in = 61;

void add_as_sole_writer(std::atomic<std::uint64_t>& counter, std::uint64_t amount) {
  counter.store(counter.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
}

// A worker may count a message before whoever queued it does.
std::uint64_t excess(std::uint64_t queued, std::uint64_t taken) { return std::max(queued, taken) - taken; }

}  // namespace

EndpointMeter::Activity::Activity(EndpointMeter& meter, const char* what)
    : meter_(meter),
      slot_(meter.slots_[meter.slots_.size() == 1 ? 0 : MessageLoop::worker_index()]),
      began_(meter.runtime_.coarse_now()) {
  rename(what);
  slot_.busy_since = began_;
  meter.expect_end(began_);
}

EndpointMeter::Activity::Activity(EndpointMeter& meter, bool is_ask, std::size_t bytes, TimePoint arrived)
    : Activity(meter, "checking a message") {
  add_as_sole_writer(is_ask ? slot_.asks : slot_.sends, 1);
  add_as_sole_writer(slot_.bytes, bytes);
  if (std::exchange(slot_.tick, began_) != began_) slot_.messages_in_tick = 0;
  const std::uint32_t number = ++slot_.messages_in_tick;
  if (number > timed_first && (number - timed_first) % then_one_in != then_one_in / 2) return;
  weight_ = number > timed_first ? then_one_in : 1;
  began_ = meter.runtime_.now();
  meter.queue_time_.add(began_ - arrived, weight_);
}

EndpointMeter::Activity::~Activity() {
  if (weight_ > 0) meter_.handler_time_.add(meter_.runtime_.now() - began_, weight_);
  slot_.busy_since.store(never, std::memory_order_relaxed);
}

void EndpointMeter::on_queued(std::size_t messages, std::size_t bytes, TimePoint time) {
  queued_messages_ += messages;
  queued_bytes_ += bytes;
  expect_end(time);
}

std::uint64_t EndpointMeter::sum(std::atomic<std::uint64_t> Slot::*counter) const {
  std::uint64_t total = 0;
  for (const Slot& slot : slots_) total += slot.*counter;
  return total;
}

EndpointStats EndpointMeter::stats() const {
  EndpointStats stats{.asks = sum(&Slot::asks),
                      .sends = sum(&Slot::sends),
                      .queue_time = queue_time_.snapshot(),
                      .handler_time = handler_time_.snapshot()};
  stats.queued_messages = excess(queued_messages_, stats.asks + stats.sends);
  stats.queued_bytes = excess(queued_bytes_, sum(&Slot::bytes));
  for (const Slot& slot : slots_) {
    if (const TimePoint since = slot.busy_since; since != never)
      stats.running.push_back({slot.what.load(), runtime_.now() - since});
  }
  std::ranges::sort(stats.running, std::greater(), &RunningHandler::age);
  stats.is_stuck = !stats.running.empty() && stats.running.front().age >= slow_time_.load();
  return stats;
}

TimePoint EndpointMeter::look(bool is_full, const std::function<void(const std::string&)>& warn) {
  const TimePoint time = runtime_.now();
  TimePoint next = look_at_inbox(is_full, time, warn);
  for (Slot& slot : slots_) {
    const TimePoint since = slot.busy_since;
    if (since == never || since == slot.warned_of) continue;
    if (const TimePoint due = after(since, slow_time_); due > time) {
      next = std::min(next, due);
    } else {
      slot.warned_of = since;
      warn(fmt::format("has been running {} for {}", slot.what.load(), describe(time - since)));
    }
  }
  return next;
}

// A full inbox is only back-pressure. One in which a message also waits for long is worth a warning.
TimePoint EndpointMeter::look_at_inbox(bool is_full, TimePoint time,
                                       const std::function<void(const std::string&)>& warn) {
  const std::uint64_t taken = sum(&Slot::asks) + sum(&Slot::sends);
  const std::uint64_t queued = excess(queued_messages_, taken);
  if (queued == 0 && !is_full) {
    mark_ = {};
    return never;
  }
  if (taken >= mark_.message) mark_ = {taken + std::max<std::uint64_t>(queued, 1), time};
  if (const TimePoint due = after(mark_.time, slow_time_); due > time) return due;
  if (is_full && !std::exchange(mark_.was_warned_of, true)) {
    warn(fmt::format(
        "has a full inbox (spark.rpc.inbox.maxSize) with {} messages queued, and one has waited for {} or more", queued,
        describe(time - mark_.time)));
  }
  return mark_.was_warned_of ? never : after(time, slow_time_);
}

}  // namespace rpcenv::detail
