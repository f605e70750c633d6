#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <vector>

#include "rpcenv/stats/handler_meter.h"
#include "rpcenv/stats/watchdog.h"

namespace rpcenv::detail {

/// What one endpoint has been given and what it is doing, kept at little cost to each message: a worker writes only to
/// its own slot, and reads only the coarse clock unless the message is sampled. Any thread may call it.
class EndpointMeter {
  // What one worker does. A serial endpoint has one for all.
  struct alignas(64) Slot {
    std::atomic<TimePoint> busy_since = never;
    std::atomic<const char*> what = "";
    std::atomic<int> thread_id = 0;
    std::atomic<std::uint64_t> asks = 0;
    std::atomic<std::uint64_t> sends = 0;
    std::atomic<std::uint64_t> bytes = 0;
    std::atomic<std::uint64_t> callbacks = 0;
    Sampler message_sampler;
    Sampler callback_sampler;
    TimePoint warned_of;  // The watchdog's.
  };

 public:
  /// Marks the calling worker as busy with `what`, a text that lasts as long as the meter.
  class Activity {
   public:
    /// For a callback.
    Activity(EndpointMeter& meter, const char* what);
    /// For a request that `on_queued` was told of.
    Activity(EndpointMeter& meter, bool is_ask, std::size_t bytes, TimePoint arrived);
    Activity(const Activity&) = delete;
    Activity& operator=(const Activity&) = delete;
    ~Activity();

    /// By the coarse clock.
    TimePoint began() const { return began_; }
    void rename(const char* what) const { slot_.what.store(what, std::memory_order_release); }

   private:
    Activity(EndpointMeter& meter, const char* what, HistogramCounter& times, std::memory_order order);

    EndpointMeter& meter_;
    Slot& slot_;
    HistogramCounter& times_;
    const TimePoint began_;
    std::uint32_t weight_ = 0;  // The weight of its sample.
    TimePoint timed_from_;
  };

  EndpointMeter(const Runtime& runtime, Watchdog& watchdog, Duration slow_time)
      : runtime_(runtime), watchdog_(watchdog) {
    set_slow_time(slow_time);
  }

  /// Before any activity: how many may be under way at once.
  void start(std::size_t workers);
  /// Gives `install` a meter for the handler, which lasts as long as this one unless `install` throws.
  void add_handler(HandlerInfo info, const std::function<void(HandlerMeter&)>& install);
  std::vector<HandlerInfo> handlers() const;
  /// Throws `invalid_argument` if `status` breaks one of its rules, and then keeps the last.
  void publish(EndpointStatus status);
  bool has_published() const;
  /// Zero means that nothing is slow.
  void set_slow_time(Duration time) { slow_time_ = time > Duration::zero() ? time : Duration::max(); }
  void on_queued(std::size_t messages, std::size_t bytes, TimePoint time);

  /// The members that it knows.
  EndpointStats stats() const;
  /// For the watchdog. Tells `warn` once of each thing that is overdue, and returns when to look again.
  TimePoint look(bool is_full, const std::function<void(const std::string&)>& warn);

 private:
  // The last message that was in or before the inbox at some look.
  struct Mark {
    std::uint64_t message = 0;
    TimePoint time;
    bool was_warned_of = false;
  };

  void expect_end(TimePoint began) { watchdog_.look_by(after(began, slow_time_.load(std::memory_order_relaxed))); }
  TimePoint look_at_inbox(bool is_full, TimePoint time, const std::function<void(const std::string&)>& warn);

  const Runtime& runtime_;
  Watchdog& watchdog_;
  std::atomic<Duration> slow_time_;
  std::vector<Slot> slots_;
  HistogramCounter queue_time_;
  std::atomic<std::uint64_t> queued_messages_ = 0;  // These two only rise, and lie apart from what workers read.
  std::atomic<std::uint64_t> queued_bytes_ = 0;
  HistogramCounter handler_time_;
  HistogramCounter callback_time_;
  Mark mark_;  // The watchdog's.
  mutable std::mutex mutex_;
  std::list<HandlerMeter> handlers_;
  EndpointStatus status_;
  TimePoint published_ = never;
};

}  // namespace rpcenv::detail
