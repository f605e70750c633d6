#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "rpcenv/calls/caller.h"
#include "serialization/base/mutex.h"

namespace rpcenv::detail {

/// A procedure that is made of other calls, its *steps*. It is started once. Giving it up gives up the steps that are
/// under way and fails all later ones, so their outcomes lead it to its end.
class Sequence : public Procedure, public std::enable_shared_from_this<Sequence> {
 public:
  void start(Caller& caller, CallRequest request, CallId ticket) final;
  void give_up(CallId ticket, GiveUp cause) override;

 protected:
  /// Takes the first step, on the thread that makes the call.
  virtual void begin() = 0;

  Caller& caller() const { return *caller_; }
  /// The call that it stands for, with the time at which that began and with no procedure.
  const CallRequest& request() const { return request_; }
  std::optional<GiveUp> why_given_up() const;

  /// `next` may run on any thread, even before this returns, and this object lives until then. What it throws is the
  /// outcome of the whole. Returns the step's id, or 0 if it has failed already.
  CallId step(CallRequest request, Continuation next) {
    return take_step(caller_, std::move(request), std::move(next), false);
  }
  /// The same for a step that is a call of the user's in its own right, which interceptors see. Only from `begin`.
  void call(const std::shared_ptr<Caller>& through, CallRequest request, Continuation next) {
    take_step(through, std::move(request), std::move(next), true);
  }
  /// Decides the whole, unless that has been done, and cancels the steps that are under way.
  void finish(std::exception_ptr error, BodyPtr reply = nullptr);

 private:
  struct Step {
    std::shared_ptr<Caller> caller;
    CallId call = 0;  // 0 while it starts.
  };

  CallId take_step(const std::shared_ptr<Caller>& through, CallRequest request, Continuation next, bool is_users);
  void on_step(std::uint64_t number, const Continuation& next, std::exception_ptr error, BodyPtr reply);
  void give_up_steps(GiveUp cause);

  std::shared_ptr<Caller> caller_;
  CallRequest request_{};
  CallId ticket_ = 0;

  mutable Mutex mutex_;
  std::optional<GiveUp> cause_;
  std::uint64_t last_number_ = 0;
  std::map<std::uint64_t, Step> steps_;
};

}  // namespace rpcenv::detail
