#include "rpcenv/groups/fail_over.h"

#include <boost/algorithm/string/join.hpp>
#include <fmt/ranges.h>

#include "rpcenv/calls/sequence.h"
#include "rpcenv/verifier/questions.h"
#include "serialization/base/text.h"
#include "transport/streams/stream.h"

namespace rpcenv::detail {
namespace {

constexpr std::chrono::milliseconds first_pause(50);
constexpr std::chrono::seconds longest_pause(1);

bool may_go_elsewhere(const RpcError& error) {
  using enum ErrorCode;
  constexpr std::array causes{unreachable, peer_lost, refused, not_found, endpoint_stopped, peer_stopped, declined};
  return error.ran() == Ran::no && std::ranges::count(causes, error.code()) > 0;
}

// Tries one call at each address, from the present one on. Every address but that is first looked up, so a silent one
// never gets the message and can be left after its share of the time. With `wait_for_peer` it goes round again.
class FailOver final : public Sequence {
 public:
  explicit FailOver(std::shared_ptr<Targets> targets) : targets_(std::move(targets)) {}

 private:
  std::size_t count() const { return targets_->all().addresses().size(); }
  bool is_look_up() const { return request().kind == CallKind::question; }
  Duration time_left() const { return caller().time_limit(request(), *request().began) - caller().now(); }
  Duration share() const {
    return std::min(time_left() / static_cast<Duration::rep>(count() - failures_.size()),
                    *caller().conf().lookup_timeout);
  }

  void begin() override {
    const auto [index, ref] = targets_->present();
    index_ = index;
    is_look_up() ? look_up() : try_at(ref);
  }

  void look_up() {
    const RpcEndpointAddress target(targets_->all().addresses()[index_], targets_->all().name());
    CallRequest question = look_up_request(target, share());
    question.envelope = request().envelope;
    step(std::move(question), [this, target](const std::exception_ptr& error, BodyPtr reply) {
      if (error) return go_on_after(RpcError::from(error));
      reply->check();
      const auto ref = RefState::of(ref_in(reply, target, caller()));
      targets_->move_to({index_, ref});
      is_look_up() ? finish(nullptr, std::move(reply)) : try_at(ref);
    });
  }

  void try_at(const std::shared_ptr<const RefState>& ref) {
    CallRequest attempt = request();
    attempt.route = ref;
    attempt.options = attempt.options.wait_for_peer(false);
    const Duration patience = failures_.size() + 1 < count() ? share() : Duration::max();
    const CallId id = step(std::move(attempt), [this](const std::exception_ptr& error, BodyPtr reply) {
      const bool goes_on =
          error && may_go_elsewhere(RpcError::from(error)) && (request().opens == nullptr || request().opens->detach());
      goes_on ? go_on_after(RpcError::from(error)) : finish(error, std::move(reply));
    });
    if (patience == Duration::max() || ref->remembered()) return;
    step(timer_request(CallKind::sleep, patience), [this, ref, id, patience](const std::exception_ptr& error,
                                                                             const BodyPtr& /*none*/) {
      if (error || !caller().peers().withdraw_unconnected(*ref, id)) return;
      caller().on_undelivered(id, {ErrorCode::unreachable, fmt::format("no connection within {}, its share of the time",
                                                                       rpcenv::describe(patience))});
    });
  }

  void go_on_after(const RpcError& error) {
    if (const auto cause = why_given_up()) return give_up_with(given_up(*cause, Ran::no));
    if (error.code() == ErrorCode::env_stopped || error.code() == ErrorCode::cancelled)
      return give_up_with({error.code(), std::string(error.reason())});
    failures_.emplace_back(error.what());
    index_ = (index_ + 1) % count();
    if (time_left() > Duration::zero() && failures_.size() < count()) return look_up();
    const std::string causes = "no address took it: " + boost::algorithm::join(failures_, "; ");
    if (time_left() <= Duration::zero()) return give_up_with({ErrorCode::timeout, causes});
    if (!request().options.waits_for_peer()) return give_up_with({error.code(), causes});
    failures_.clear();
    const Duration pause = std::exchange(pause_, std::min<Duration>(2 * pause_, longest_pause));
    step(timer_request(CallKind::sleep, std::min(pause, time_left())),
         [this, causes](const std::exception_ptr& cut_short, const BodyPtr& /*none*/) {
           if (cut_short) return go_on_after(RpcError::from(cut_short));
           time_left() > Duration::zero() ? look_up() : give_up_with({ErrorCode::timeout, causes});
         });
  }

  void give_up_with(const RpcError& why) {
    finish(std::make_exception_ptr(why.within(targets_->all().to_spark_url())));
  }

  const std::shared_ptr<Targets> targets_;
  std::size_t index_ = 0;
  std::vector<std::string> failures_;  // Of this round.
  Duration pause_ = first_pause;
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
