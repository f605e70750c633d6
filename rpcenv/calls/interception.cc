#include "rpcenv/calls/interception.h"

#include "rpcenv/calls/caller.h"
#include "serialization/base/text.h"

namespace rpcenv::detail {

std::optional<RpcError> Interception::begin(InterceptedCall& call, Duration queue_time) {
  queue_time_ = queue_time;
  began_ = caller_.now();
  std::optional<RpcError> refusal;
  try {
    for (const Interceptor& interceptor : caller_.conf().interceptors) interceptor(call);
  } catch (...) {
    const RpcError thrown = RpcError::from(std::current_exception());
    refusal.emplace(thrown.code() == ErrorCode::unknown ? ErrorCode::denied : thrown.code(),
                    std::string(thrown.reason()), Ran::no, thrown.application_code());
  }
  after_ = std::move(call.after_);
  awaits_outcome_ = !after_.empty();
  return refusal;
}

void Interception::end(std::optional<RpcError> error, BodyPtr reply) {
  if (awaits_outcome_.exchange(false)) take_report(std::move(error), std::move(reply))();
}

void Interception::end_elsewhere(std::optional<RpcError> error, BodyPtr reply) {
  if (awaits_outcome_.exchange(false)) caller_.completions().post(take_report(std::move(error), std::move(reply)));
}

std::function<void()> Interception::take_report(std::optional<RpcError> error, BodyPtr reply) {
  CallOutcome outcome{std::move(error), AnyMessage(std::move(reply)), queue_time_, caller_.now() - began_};
  return [&caller = caller_, after = std::move(after_), outcome = std::move(outcome)] {
    for (auto function = after.rbegin(); function != after.rend() && !caller.state().has_crashed(); ++function) {
      try {
        (*function)(outcome);
      } catch (...) {
        caller.warnings().log(
            fmt::format("an interceptor threw after a call: {}", RpcError::from(std::current_exception()).what()));
      }
    }
  };
}

}  // namespace rpcenv::detail
