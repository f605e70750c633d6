#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include <boost/intrusive/list.hpp>

#include <rpcenv/stats.h>

#include "rpcenv/stats/counters.h"

namespace rpcenv::detail {

/// Follows the requests of one handler from their arrival to their end. Any thread may call it.
class HandlerMeter {
  struct alignas(64) Slot {
    std::atomic<std::uint64_t> calls = 0;
    Sampler sampler;
  };

 public:
  /// A request that has been taken from the inbox and counted.
  struct Turn {
    HandlerMeter& meter;
    TimePoint arrived;
    std::uint32_t weight;  ///< The weight of its sample, unless it is opened.
  };

  /// One request until its end. Most end before their handler returns, and then cost no lock and, unless sampled, no
  /// clock.
  class Call : public boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
   public:
    /// `sender` must last until `end`.
    Call(const Turn& turn, const Peer& sender)
        : meter_(turn.meter), sender_(sender), arrived_(turn.arrived), weight_(turn.weight) {}
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() { close(); }

    /// Its handler has returned or is about to suspend, and it goes on. It is then listed, and always timed.
    void open();
    /// Takes it off that list, if it is there.
    void close() {
      if (is_open_) unlist();
    }
    /// In a forked child, where a thread that is gone may hold the lock.
    void abandon() { is_open_ = false; }
    /// After an `end` that was no failure.
    void fail_after_all() { ++meter_.failures_; }
    /// Once.
    void end(bool has_failed) {
      if (has_failed || weight_ > 0 || is_open_) record(has_failed);
    }

   private:
    friend class HandlerMeter;
    bool unlist();
    void record(bool has_failed);

    HandlerMeter& meter_;
    const Peer& sender_;
    const TimePoint arrived_;
    const std::uint32_t weight_;
    std::atomic<bool> is_open_ = false;
  };

  HandlerMeter(const Runtime& runtime, HandlerInfo info) : runtime_(runtime), info_(std::move(info)) {}

  /// Before any call: how many may run at once.
  void start(std::size_t workers) { slots_ = std::vector<Slot>(workers); }
  const HandlerInfo& info() const { return info_; }
  /// On the worker that runs the handler. `tick` is the coarse clock.
  Turn begin_turn(TimePoint arrived, TimePoint tick) {
    Slot& slot = own_slot(slots_);
    add_as_sole_writer(slot.calls, 1);
    return {*this, arrived, slot.sampler.weigh(tick)};
  }
  HandlerStats stats() const;

 private:
  const Runtime& runtime_;
  const HandlerInfo info_;
  std::vector<Slot> slots_;
  HistogramCounter answer_time_;
  std::atomic<std::uint64_t> failures_ = 0;
  mutable std::mutex mutex_;
  boost::intrusive::list<Call> open_;  // In the order in which they were opened.
};

}  // namespace rpcenv::detail
