#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <rpcenv/rpc_env.h>

#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/fail_over.h"

namespace rpcenv::detail {
namespace {

// Asks many refs at once. Each ask has a place of its own for its outcome, and the last to end completes the whole.
class AskAll final : public Operation {
 public:
  AskAll(Caller& caller, const std::vector<RpcEndpointRef>& refs, Request request)
      : Operation(caller), env_(caller.share()), request_(std::move(request)), left_(refs.size() + 1) {
    for (const RpcEndpointRef& ref : refs) outcomes_.push_back({.ref = RpcEndpointRef(RefState::of(ref))});
  }

  std::string describe() const override { return "ask_all"; }

  void check_may_block() const override {
    Operation::check_may_block();
    for (const auto& outcome : outcomes_) call_to(outcome.ref)->check_may_block();
  }

  AskOutcomes take_outcomes() {
    for (auto& [ref, answer, error] : outcomes_) {
      if (const auto fault = answer ? check_reply(*answer.body()) : std::nullopt)
        error = fault->within(call_to(ref)->describe());
      if (error) answer = {};
    }
    return {std::move(outcomes_)};
  }

 private:
  std::shared_ptr<Call> call_to(const RpcEndpointRef& ref) const {
    Request request = request_;
    request.ref = RefState::of(ref);
    return make_call(std::move(request));
  }

  void begin(Flush /*flush*/) override {
    request_.began = started();
    for (auto& outcome : outcomes_) {
      auto note = [this, self = shared_from_this(), &outcome](const std::exception_ptr& error, BodyPtr answer) {
        outcome.error = error_in(error);
        outcome.reply = AnyMessage(std::move(answer));
        count_down();
      };
      asks_.add(call_to(outcome.ref)).start(continue_with(std::move(note)), Flush::posted, &context_);
    }
    count_down();
  }

  void on_abort(Abort cause) override { asks_.abort(cause); }

  void count_down() {
    if (--left_ > 0) return;
    const auto cause = asks_.cause();
    cause ? fail(error_for(*cause, Ran::maybe)) : complete();
  }

  const std::shared_ptr<Caller> env_;
  Request request_;
  OperationGroup asks_;
  std::vector<AskOutcome<AnyMessage>> outcomes_;
  std::atomic<std::size_t> left_;  // The asks, and `begin`.
};

}  // namespace

Async<AskOutcomes> make_ask_all(Caller& caller, const std::vector<RpcEndpointRef>& refs, const AnyMessage& request,
                                std::uint64_t reply_type, const AskOptions& options) {
  return {std::make_shared<AskAll>(caller, refs,
                                   Request{Request::Kind::ask, nullptr, body_to_send(request), reply_type, options}),
          [](Operation& done) { return static_cast<AskAll&>(done).take_outcomes(); }};
}

}  // namespace rpcenv::detail
