#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>

#include "rpcenv/calls/call.h"
#include "rpcenv/streams/stream_end.h"

namespace rpcenv::detail {

/// The end of a stream that makes its ask, and ends with that ask's outcome. Any thread may call it.
class AskerEnd final : public StreamEnd {
 public:
  /// Starts the ask. `output_type` is that of the handler's items, or 0 for any.
  static std::shared_ptr<AskerEnd> open(Request request, std::uint64_t output_type);
  using StreamEnd::StreamEnd;

  /// Fails the ask as if its timeout had passed.
  void time_out() const { abort_call(Abort::timeout); }
  /// Once the reader has ended. Throws the failure if there is one.
  BodyPtr reply() const;
  /// Its last handle has gone. That cancels it, unless it has written items and their end, which the handler still
  /// gets.
  void on_dropped();

  RpcError describe(const RpcError& why) const override {
    return why.within("stream to " + detail::describe(*route()));
  }

 private:
  void abort_call(Abort cause) const;
  void on_outcome(const std::exception_ptr& error, BodyPtr reply);
  void on_both_blocked() override;
  void on_aborted() override { abort_call(Abort::cancelled); }

  std::weak_ptr<Call> call_;
  std::atomic<bool> checks_for_deadlock_ = false;
  OperationGroup timers_;
  BodyPtr reply_;  // Set before the reader gets a clean end.
};

}  // namespace rpcenv::detail
