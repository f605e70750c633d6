#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <vector>

#include <rpcenv/interceptor.h>

#include "dispatcher/runtime/clock.h"
#include "serialization/message/body.h"

namespace rpcenv::detail {

class Caller;

/// Shows one call, incoming or outgoing, to the interceptors of its env, and later its outcome.
class Interception {
 public:
  /// `caller` outlives it.
  explicit Interception(Caller& caller) : caller_(caller) {}

  /// Runs them, and returns their refusal if there is one.
  std::optional<RpcError> begin(InterceptedCall& call, Duration queue_time = {});
  /// Whether `end` has anything to do.
  bool awaits_outcome() const { return awaits_outcome_.load(); }

  /// Whichever of these two comes first counts. The first needs a thread that may run a user's code, and the second
  /// leaves that to the shared loop.
  void end(std::optional<RpcError> error, BodyPtr reply = nullptr);
  void end_elsewhere(std::optional<RpcError> error, BodyPtr reply = nullptr);

 private:
  std::function<void()> take_report(std::optional<RpcError> error, BodyPtr reply);

  Caller& caller_;
  std::atomic<bool> awaits_outcome_ = false;
  std::vector<std::function<void(const CallOutcome&)>> after_;
  Duration queue_time_ = {};
  TimePoint began_;
};

}  // namespace rpcenv::detail
