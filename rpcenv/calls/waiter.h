#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>

#include <rpcenv/detail/completion.h>

#include "dispatcher/runtime/runtime.h"
#include "rpcenv/calls/role_visit.h"

namespace rpcenv::detail {

/// Lets one thread block for the outcome of one call, with no inbox in between.
class Waiter : public std::enable_shared_from_this<Waiter> {
 public:
  struct Outcome {
    std::exception_ptr error;
    BodyPtr reply;  ///< Not checked yet.
  };

  /// `visit`, if there is one, lasts until `wait` has returned.
  explicit Waiter(Runtime& runtime, RoleVisit* visit = nullptr)
      : visit_(visit), notice_(visit == nullptr ? RoleVisit::Notice() : visit->notice()), decided_(runtime) {}

  /// For the call. Take it once.
  CompletionPtr completion();
  /// Polls for at most `poll` before it sleeps.
  Outcome wait(Duration poll, const WaitReason& reason = {});
  /// Whether the call is decided by `limit`.
  bool wait_until(TimePoint limit);

 private:
  RoleVisit* const visit_;
  const RoleVisit::Notice notice_;
  std::mutex mutex_;
  Condition decided_;
  std::atomic<bool> is_decided_ = false;
  Outcome outcome_;
};

}  // namespace rpcenv::detail
