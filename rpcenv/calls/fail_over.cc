#include "rpcenv/calls/fail_over.h"

#include <list>
#include <optional>
#include <vector>

#include <boost/algorithm/string/join.hpp>
#include <fmt/ranges.h>

#include "rpcenv/calls/sequence.h"
#include "rpcenv/calls/verifier_requests.h"
#include "serialization/base/text.h"
#include "transport/flow/stream.h"

namespace rpcenv::detail {
namespace {

constexpr std::chrono::milliseconds first_pause(50);
constexpr std::chrono::seconds longest_pause(1);
// How long an address may be silent before the next one is looked up as well.
constexpr std::chrono::seconds head_start(1);

bool may_go_elsewhere(const RpcError& error) {
  using enum ErrorCode;
  constexpr std::array causes{unreachable, peer_lost, refused, not_found, endpoint_stopped, peer_stopped, declined};
  return error.ran() == Ran::no && std::ranges::count(causes, error.code()) > 0;
}

// Tries one call at each address, from the present one on. Every address but that is first looked up, so a silent one
// never gets the message. Look-ups may overlap, but the message is at one address at a time. With `wait_for_peer`, an
// address that has failed is looked up again after a pause.
class FailOver final : public Sequence {
 public:
  explicit FailOver(std::shared_ptr<Targets> targets) : targets_(std::move(targets)) {}

 private:
  struct Attempt {
    Targets::Present target;
    CallId call = 0;
  };
  struct Record {
    std::string failure;
    Duration pause = first_pause;
  };

  std::size_t count() const { return targets_->all().addresses().size(); }
  bool is_look_up() const { return request().kind == CallKind::question; }
  Duration time_left() const { return caller().time_limit(request(), *request().began) - caller().now(); }

  // The outcomes of steps may come on several threads at once.
  CallId locked_step(CallRequest request, Continuation next) {
    return step(std::move(request), [this, next = std::move(next)](const std::exception_ptr& error, BodyPtr reply) {
      const std::lock_guard lock(mutex_);
      next(error, std::move(reply));
    });
  }

  void begin() override {
    const std::lock_guard lock(mutex_);
    const Targets::Present present = targets_->present();
    first_ = present.index;
    if (is_look_up()) return start_next();
    started_ = unfailed_ = 1;
    try_at(present);
  }

  void start_next() {
    if (started_ == count()) return;
    ++unfailed_;
    look_up((first_ + started_++) % count());
    give_head_start();
  }

  void give_head_start() {
    const Duration share = time_left() / static_cast<Duration::rep>(count() - started_ + 1);
    locked_step(timer_request(CallKind::sleep, std::min<Duration>(head_start, share)),
                [this, started = started_](const std::exception_ptr& error, const BodyPtr& /*none*/) {
                  if (error || (attempt_ && caller().peers().peer_of(*attempt_->target.ref))) return;
                  if (!found_.empty()) return leave_attempt();
                  if (started == started_) start_next();
                });
  }

  void look_up(std::size_t index) {
    const RpcEndpointAddress target(targets_->all().addresses()[index], targets_->all().name());
    CallRequest question = look_up_request(target, std::min(time_left(), *caller().conf().lookup_timeout));
    question.envelope = request().envelope;
    locked_step(std::move(question), [this, index, target](const std::exception_ptr& error, BodyPtr reply) {
      if (error) return go_on_after(index, RpcError::from(error));
      if (const auto cause = why_given_up()) return go_on_after(index, given_up(*cause, Ran::no));
      reply->check();
      const Targets::Present found{index, RefState::of(ref_in(reply, target, caller()))};
      if (attempt_) {
        found_.push_back(found);
        return leave_attempt();
      }
      targets_->move_to(found);
      is_look_up() ? finish(nullptr, std::move(reply)) : try_at(found);
    });
  }

  void try_at(const Targets::Present& target) {
    CallRequest attempt = request();
    attempt.route = target.ref;
    attempt.options = attempt.options.wait_for_peer(false);
    attempt_ = {target};
    const CallId id =
        locked_step(std::move(attempt), [this, index = target.index](const std::exception_ptr& error, BodyPtr reply) {
          const bool goes_on = error && may_go_elsewhere(RpcError::from(error)) &&
                               (request().opens == nullptr || request().opens->detach());
          if (!goes_on) return finish(error, std::move(reply));
          attempt_.reset();
          go_on_after(index, RpcError::from(error));
        });
    if (attempt_) attempt_->call = id;
    if (!target.ref->remembered()) give_head_start();
  }

  // Only if it still waits for a connection.
  void leave_attempt() {
    if (attempt_ && caller().peers().withdraw_unconnected(*attempt_->target.ref, attempt_->call))
      caller().on_undelivered(attempt_->call, {ErrorCode::unreachable, "another address has answered before it"});
  }

  void go_on_after(std::size_t index, const RpcError& error) {
    const bool has_ended = error.code() == ErrorCode::env_stopped || error.code() == ErrorCode::cancelled;
    records_.resize(count());
    records_[index].failure = error.what();
    request().options.waits_for_peer() && !has_ended && time_left() > Duration::zero() ? retry(index)
                                                                                       : void(--unfailed_);
    // The message may have run there, and its own outcome says so.
    if (attempt_) return;
    if (const auto cause = why_given_up()) return give_up_with(given_up(*cause, Ran::no));
    if (has_ended) return give_up_with({error.code(), std::string(error.reason())});
    if (time_left() <= Duration::zero()) return give_up_with_causes(ErrorCode::timeout);
    if (found_.empty()) return unfailed_ == 0 && started_ == count() ? give_up_with_causes(error.code()) : start_next();
    const Targets::Present next = found_.front();
    found_.pop_front();
    targets_->move_to(next);
    try_at(next);
  }

  void retry(std::size_t index) {
    Duration& pause = records_[index].pause;
    const Duration length = std::min(std::exchange(pause, std::min<Duration>(2 * pause, longest_pause)), time_left());
    locked_step(timer_request(CallKind::sleep, length),
                [this, index](const std::exception_ptr& error, const BodyPtr& /*none*/) {
                  if (!error && time_left() > Duration::zero()) return look_up(index);
                  if (error) return go_on_after(index, RpcError::from(error));
                  --unfailed_;
                  if (!attempt_) give_up_with_causes(ErrorCode::timeout);
                });
  }

  void give_up_with_causes(ErrorCode code) {
    std::vector<std::string> causes;
    for (std::size_t i = 0; i < started_; ++i) {
      const std::size_t index = (first_ + i) % count();
      const std::string& failure = records_[index].failure;
      causes.push_back(failure.empty() ? targets_->all().addresses()[index].host_port() + " has not answered"
                                       : failure);
    }
    give_up_with({code, "no address took it: " + boost::algorithm::join(causes, "; ")});
  }

  void give_up_with(const RpcError& why) {
    finish(std::make_exception_ptr(why.within(targets_->all().to_spark_url())));
  }

  const std::shared_ptr<Targets> targets_;

  RecursiveMutex mutex_;
  std::size_t first_ = 0;
  std::size_t started_ = 0;   // How many addresses have been tried, from the first on.
  std::size_t unfailed_ = 0;  // How many of those may still take the call.
  std::optional<Attempt> attempt_;
  std::list<Targets::Present> found_;  // Those that have answered their look-up during an attempt.
  std::vector<Record> records_;        // By address, from the first failure on.
};

}  // namespace

CallRequest request_through(const std::shared_ptr<const RefState>& ref, CallKind kind, BodyPtr body,
                            std::uint64_t reply_type, const AskOptions& options) {
  if (!ref->targets || ref->caller->state().is_inherited()) return {kind, ref, std::move(body), reply_type, options};
  return {kind,
          ref->targets->present().ref,
          std::move(body),
          reply_type,
          options,
          true,
          std::make_shared<FailOver>(ref->targets)};
}

CallRequest look_up_among(std::shared_ptr<Targets> targets, const AskOptions& options) {
  CallRequest request = look_up_request(targets->all(), options);
  request.procedure = std::make_shared<FailOver>(std::move(targets));
  return request;
}

std::shared_ptr<const RefState> target_for_send(const RefState& ref) {
  Caller& caller = *ref.caller;
  caller.state().check_not_inherited();
  auto present = ref.targets->present().ref;
  if (!present->remembered() && !caller.peers().peer_of(*present) && !ref.targets->is_probed.exchange(true)) {
    auto end = [targets = ref.targets](const std::exception_ptr& /*error*/, const BodyPtr& /*reply*/) {
      targets->is_probed = false;
    };
    caller.start(look_up_among(ref.targets, {}), continue_with(std::move(end)), Flush::posted);
  }
  return present;
}

}  // namespace rpcenv::detail
