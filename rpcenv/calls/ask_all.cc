#include <atomic>

#include <rpcenv/detail/operations.h>

#include "rpcenv/calls/envelope.h"
#include "rpcenv/calls/fail_over.h"
#include "rpcenv/calls/sequence.h"

namespace rpcenv::detail {

/// Asks many refs at once. Each ask has a place of its own for its outcome, and the last to end decides the whole.
class AskAll final : public Sequence {
 public:
  AskAll(std::span<const RpcEndpointRef> refs, const AnyMessage& request, std::uint64_t reply_type, AskOptions options)
      : body_(request.body()), reply_type_(reply_type), options_(std::move(options)), left_(refs.size() + 1) {
    if (!request) throw RpcError(ErrorCode::invalid_argument, "an empty Message cannot be sent");
    for (const RpcEndpointRef& ref : refs) outcomes_.push_back({.ref = RpcEndpointRef(RefState::of(ref))});
  }

  void check_may_block() const {
    for (const auto& outcome : outcomes_) {
      const auto target = RefState::present(outcome.ref);
      target->caller->check_may_block(CallKind::ask, *target);
    }
  }

  std::vector<AskOutcome<AnyMessage>> take_outcomes() {
    for (auto& [ref, reply, error] : outcomes_) {
      if (reply) error = error_in(check_reply(CallKind::ask, *RefState::present(ref), *reply.body()));
      if (error) reply = {};
    }
    return std::move(outcomes_);
  }

 private:
  void begin() override {
    for (auto& outcome : outcomes_) {
      const auto& ref = RefState::of(outcome.ref);
      CallRequest ask = request_through(ref, CallKind::ask, body_, reply_type_, options_);
      ask.began = request().began;
      call(ref->caller, std::move(ask), [this, &outcome](const std::exception_ptr& error, BodyPtr reply) {
        outcome.error = error_in(error);
        outcome.reply = AnyMessage(std::move(reply));
        count_down();
      });
    }
    count_down();
  }

  void count_down() {
    if (--left_ > 0) return;
    const auto cause = why_given_up();
    finish(cause ? std::make_exception_ptr(given_up(*cause, Ran::maybe).within("ask_all")) : nullptr);
  }

  const BodyPtr body_;
  const std::uint64_t reply_type_;
  const AskOptions options_;
  std::vector<AskOutcome<AnyMessage>> outcomes_;
  std::atomic<std::size_t> left_;  // The asks, and `begin`.
};

AskAllOperation::AskAllOperation(std::shared_ptr<Caller> user, std::span<const RpcEndpointRef> refs,
                                 const AnyMessage& request, std::uint64_t reply_type, const AskOptions& options)
    : caller(std::move(user)), asks(std::make_shared<AskAll>(refs, request, reply_type, options)) {}

void AskAllOperation::start(CompletionPtr completion) const {
  caller->start(wait_request(asks), std::move(completion));
}

void AskAllOperation::await() const {
  asks->check_may_block();
  caller->await(wait_request(asks));
}

std::vector<AskOutcome<AnyMessage>> AskAllOperation::take_outcomes() const { return asks->take_outcomes(); }

}  // namespace rpcenv::detail
