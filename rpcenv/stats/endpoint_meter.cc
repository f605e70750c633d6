#include "rpcenv/stats/endpoint_meter.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "serialization/base/text.h"

namespace rpcenv::detail {
namespace {

// A worker may count a message before whoever queued it does.
std::uint64_t excess(std::uint64_t queued, std::uint64_t taken) { return std::max(queued, taken) - taken; }

[[noreturn]] void refuse_status(const std::string& why) {
  throw RpcError(ErrorCode::invalid_argument, "cannot publish the status: " + why);
}

void check_count(std::size_t count, std::size_t limit, std::string_view what) {
  if (count > limit) refuse_status(fmt::format("it has {} {}, and the limit is {}", count, what, limit));
}

void check_text(const std::string& text) {
  check_count(text.size(), EndpointStatus::max_text_size, "bytes in one text");
}

// Returns how many rows `table`, which may be a status itself, has.
std::size_t check_table(const auto& table) {
  check_count(table.columns.size(), EndpointStatus::max_columns, "columns");
  check_text(table.title);
  std::ranges::for_each(table.columns, check_text);
  for (const auto& row : table.rows) {
    if (row.size() != table.columns.size())
      refuse_status(fmt::format("a row has {} cells for {} columns", row.size(), table.columns.size()));
    std::ranges::for_each(row, check_text);
  }
  return table.rows.size();
}

void check(const EndpointStatus& status) {
  check_count(status.figures.size(), EndpointStatus::max_figures, "figures");
  check_count(status.tables.size(), EndpointStatus::max_tables, "tables");
  check_text(status.problem);
  check_text(status.outcome);
  std::size_t rows = check_table(status);
  for (const EndpointStatus::Table& table : status.tables) rows += check_table(table);
  check_count(rows, EndpointStatus::max_rows, "rows");
  std::set<std::string> names;
  for (const auto& [name, value, goal] : status.figures) {
    check_text(name);
    if (!std::isfinite(value) || !std::isfinite(goal))
      refuse_status(fmt::format("the figure {} is not finite", quote(name)));
    if (!names.insert(as_utf8(name)).second) refuse_status(fmt::format("two figures are named {}", quote(name)));
  }
}

}  // namespace

inline EndpointMeter::Activity::Activity(EndpointMeter& meter, const char* what, HistogramCounter& times,
                                         std::memory_order order)
    : meter_(meter), slot_(own_slot(meter.slots_)), times_(times), began_(meter.runtime_.coarse_now()) {
  rename(what);
  slot_.thread_id.store(meter.runtime_.thread_id(), std::memory_order_relaxed);
  slot_.busy_since.store(began_, order);
  meter.expect_end(began_);
}

EndpointMeter::Activity::Activity(EndpointMeter& meter, const char* what)
    : Activity(meter, what, meter.callback_time_, std::memory_order_seq_cst) {
  add_as_sole_writer(slot_.callbacks, 1);
  weight_ = slot_.callback_sampler.weigh(began_);
  if (weight_ > 0) timed_from_ = meter.runtime_.now();
}

// It needs no fence: a watchdog that does not see it begin still sees its message as queued, and so looks again.
EndpointMeter::Activity::Activity(EndpointMeter& meter, bool is_ask, std::size_t bytes, TimePoint arrived)
    : Activity(meter, "checking a message", meter.handler_time_, std::memory_order_release) {
  add_as_sole_writer(is_ask ? slot_.asks : slot_.sends, 1);
  add_as_sole_writer(slot_.bytes, bytes);
  weight_ = slot_.message_sampler.weigh(began_);
  if (weight_ == 0) return;
  timed_from_ = meter.runtime_.now();
  meter.queue_time_.add(timed_from_ - arrived, weight_);
}

EndpointMeter::Activity::~Activity() {
  if (weight_ > 0) times_.add(meter_.runtime_.now() - timed_from_, weight_);
  slot_.busy_since.store(never, std::memory_order_relaxed);
}

void EndpointMeter::start(std::size_t workers) {
  const std::lock_guard lock(mutex_);
  slots_ = std::vector<Slot>(workers);
  for (HandlerMeter& handler : handlers_) handler.start(workers);
}

void EndpointMeter::add_handler(HandlerInfo info, const std::function<void(HandlerMeter&)>& install) {
  std::list<HandlerMeter> added;
  added.emplace_back(runtime_, std::move(info)).start(slots_.size());
  install(added.back());
  const std::lock_guard lock(mutex_);
  handlers_.splice(handlers_.end(), added);
}

std::vector<HandlerInfo> EndpointMeter::handlers() const {
  const std::lock_guard lock(mutex_);
  std::vector<HandlerInfo> all;
  all.reserve(handlers_.size());
  for (const HandlerMeter& handler : handlers_) all.push_back(handler.info());
  return all;
}

void EndpointMeter::publish(EndpointStatus status) {
  check(status);
  const std::lock_guard lock(mutex_);
  std::swap(status_, status);
  published_ = runtime_.now();
}

bool EndpointMeter::has_published() const {
  const std::lock_guard lock(mutex_);
  return published_ != never;
}

void EndpointMeter::on_queued(std::size_t messages, std::size_t bytes, TimePoint time) {
  queued_messages_ += messages;
  queued_bytes_ += bytes;
  expect_end(time);
}

EndpointStats EndpointMeter::stats() const {
  EndpointStats stats{.asks = sum_of(slots_, &Slot::asks),
                      .sends = sum_of(slots_, &Slot::sends),
                      .queue_time = queue_time_.snapshot(),
                      .handler_time = handler_time_.snapshot(),
                      .callbacks = sum_of(slots_, &Slot::callbacks),
                      .callback_time = callback_time_.snapshot()};
  stats.queued_messages = excess(queued_messages_, stats.asks + stats.sends);
  stats.queued_bytes = excess(queued_bytes_, sum_of(slots_, &Slot::bytes));
  for (const Slot& slot : slots_) {
    const TimePoint since = slot.busy_since;
    const int thread = slot.thread_id;
    if (since != never)
      stats.running.push_back({slot.what.load(), runtime_.now() - since, thread == 0 ? 0 : ::getpid(), thread});
  }
  std::ranges::sort(stats.running, std::greater(), &RunningHandler::age);
  stats.is_stuck = !stats.running.empty() && stats.running.front().age >= slow_time_.load();
  const std::lock_guard lock(mutex_);
  stats.status = status_;
  if (published_ != never) stats.status_age = runtime_.now() - published_;
  stats.handlers.reserve(handlers_.size());
  for (const HandlerMeter& handler : handlers_) stats.handlers.push_back(handler.stats());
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
      const int thread = slot.thread_id;
      warn(fmt::format("has been running {} for {}{}", slot.what.load(), describe(time - since),
                       thread == 0 ? "" : fmt::format(", on thread {} of process {}", thread, ::getpid())));
    }
  }
  return next;
}

// A full inbox is only back-pressure. One in which a message also waits for long is worth a warning.
TimePoint EndpointMeter::look_at_inbox(bool is_full, TimePoint time,
                                       const std::function<void(const std::string&)>& warn) {
  const std::uint64_t taken = sum_of(slots_, &Slot::asks) + sum_of(slots_, &Slot::sends);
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
