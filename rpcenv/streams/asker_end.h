#pragma once

#include <atomic>
#include <exception>
#include <memory>

#include "rpcenv/streams/stream_end.h"

namespace rpcenv::detail {

/// The end of a stream that makes its ask, and ends with that ask's outcome. Any thread may call it.
class AskerEnd final : public StreamEnd {
 public:
  using StreamEnd::StreamEnd;

  /// Once. If `request` has no deadline, `limit_opening` or `time_out` is to follow.
  void open(CallRequest request);
  /// Times it out at `limit`, unless it has been accepted by then.
  void limit_opening(TimePoint limit);
  void time_out() const { caller->time_out(call_); }

  /// Ends the writes and skips the items. Succeeds once `reply` need not wait.
  CallRequest wait_for_reply() { return wait_for(Purpose::reply); }
  /// Throws the failure if there is one.
  BodyPtr reply() const;
  /// Its last handle has gone. That cancels it, unless it has written items and their end, which the handler still
  /// gets.
  void on_dropped();

 private:
  std::shared_ptr<AskerEnd> share() { return std::static_pointer_cast<AskerEnd>(shared_from_this()); }
  void on_outcome(const std::exception_ptr& error, BodyPtr reply);
  void stop_timer();

  void on_accepted() override;
  void on_detached() override;
  void on_both_blocked() override;
  void watch_for_deadlock();
  RpcError describe(const RpcError& why) const override;
  void on_aborted() override { caller->cancel(call_); }

  std::atomic<CallId> call_ = 0;
  std::atomic<CallId> timer_ = 0;
  std::atomic<TimePoint> opening_limit_ = never;
  std::atomic<bool> is_opening_ = true;
  std::atomic<bool> is_watched_ = false;
  std::atomic<CallId> deadlock_timer_ = 0;
  BodyPtr reply_;  // Set before the reader gets a clean end.
};

}  // namespace rpcenv::detail
