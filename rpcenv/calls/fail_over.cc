#include "rpcenv/calls/fail_over.h"

#include <list>
#include <vector>

#include <boost/algorithm/string/join.hpp>
#include <fmt/ranges.h>

#include <rpcenv/rpc_env.h>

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
class FailOver final : public CompositeCall {
 public:
  FailOver(Request request, std::shared_ptr<Targets> several)
      : CompositeCall(std::move(request)), targets(std::move(several)) {}

  const std::shared_ptr<Targets> targets;

 private:
  struct Record {
    std::string failure;
    Duration pause = first_pause;
  };

  std::size_t count() const { return targets->all().addresses().size(); }
  bool is_look_up() const { return request_.kind == Request::Kind::verifier; }
  Duration time_left() const { return time_limit() - caller().now(); }

  void send(Flush /*flush*/) override {
    const std::lock_guard lock(mutex_);
    const Targets::Present present = targets->present();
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
    start_step(make_timer(caller(), std::min<Duration>(head_start, share)),
               [this, started = started_](const std::exception_ptr& error, const BodyPtr& /*none*/) {
                 if (error || (attempt_ && caller().peers().peer_of(*attempt_->request().ref))) return;
                 if (!found_.empty()) return leave_attempt();
                 if (started == started_) start_next();
               });
  }

  void look_up(std::size_t index) {
    const RpcEndpointAddress target(targets->all().addresses()[index], targets->all().name());
    Request request = look_up_request(caller(), target, std::min(time_left(), *caller().conf().lookup_timeout));
    request.context = request_.context;
    start_step(std::make_shared<Call>(std::move(request)),
               [this, index, target](const std::exception_ptr& error, BodyPtr reply) {
                 if (error) return go_on_after(index, RpcError::from(error));
                 if (const auto cause = steps_.cause()) return go_on_after(index, error_for(*cause, Ran::no));
                 reply->check();
                 const Targets::Present found{index, RefState::of(ref_in(reply, target.address(), caller()))};
                 if (attempt_) {
                   found_.push_back(found);
                   return leave_attempt();
                 }
                 targets->move_to(found);
                 is_look_up() ? end(nullptr, std::move(reply)) : try_at(found);
               });
  }

  void try_at(const Targets::Present& target) {
    Request request = request_;
    request.ref = target.ref;
    request.options = request.options.wait_for_peer(false);
    attempt_ = std::make_shared<Call>(std::move(request));
    start_step(attempt_, [this, index = target.index](const std::exception_ptr& error, BodyPtr reply) {
      const auto stream = request_.stream.lock();
      const bool goes_on = error && may_go_elsewhere(RpcError::from(error)) && (!stream || stream->detach());
      if (!goes_on) return end(error, std::move(reply));
      attempt_.reset();
      go_on_after(index, RpcError::from(error));
    });
    if (!target.ref->remembered()) give_head_start();
  }

  // Only if it still waits for a connection.
  void leave_attempt() {
    if (attempt_ && caller().peers().withdraw_unconnected(attempt_->id()))
      attempt_->fail({ErrorCode::unreachable, "another address has answered before it"});
  }

  void go_on_after(std::size_t index, const RpcError& error) {
    const bool has_ended = error.code() == ErrorCode::env_stopped || error.code() == ErrorCode::cancelled;
    records_.resize(count());
    records_[index].failure = error.what();
    request_.options.waits_for_peer() && !has_ended && time_left() > Duration::zero() ? retry(index)
                                                                                      : void(--unfailed_);
    // The message may have run there, and its own outcome says so.
    if (attempt_) return;
    if (const auto cause = steps_.cause()) return fail_with(error_for(*cause, Ran::no));
    if (has_ended) return fail_with({error.code(), std::string(error.reason())});
    if (time_left() <= Duration::zero()) return fail_with_causes(ErrorCode::timeout);
    if (found_.empty()) return unfailed_ == 0 && started_ == count() ? fail_with_causes(error.code()) : start_next();
    const Targets::Present next = found_.front();
    found_.pop_front();
    targets->move_to(next);
    try_at(next);
  }

  void retry(std::size_t index) {
    Duration& pause = records_[index].pause;
    const Duration length = std::min(std::exchange(pause, std::min<Duration>(2 * pause, longest_pause)), time_left());
    start_step(make_timer(caller(), length), [this, index](const std::exception_ptr& error, const BodyPtr& /*none*/) {
      if (!error && time_left() > Duration::zero()) return look_up(index);
      if (error) return go_on_after(index, RpcError::from(error));
      --unfailed_;
      if (!attempt_) fail_with_causes(ErrorCode::timeout);
    });
  }

  void fail_with_causes(ErrorCode code) {
    std::vector<std::string> causes;
    for (std::size_t i = 0; i < started_; ++i) {
      const std::size_t index = (first_ + i) % count();
      const std::string& failure = records_[index].failure;
      causes.push_back(failure.empty() ? targets->all().addresses()[index].host_port() + " has not answered" : failure);
    }
    fail_with({code, "no address took it: " + boost::algorithm::join(causes, "; ")});
  }

  void fail_with(const RpcError& why) { end(std::make_exception_ptr(why.within(targets->all().to_spark_url()))); }

  std::size_t first_ = 0;
  std::size_t started_ = 0;            // How many addresses have been tried, from the first on.
  std::size_t unfailed_ = 0;           // How many of those may still take the call.
  std::shared_ptr<Call> attempt_;      // The message is at one address at a time.
  std::list<Targets::Present> found_;  // Those that have answered their look-up during an attempt.
  std::vector<Record> records_;        // By address, from the first failure on.
};

}  // namespace

std::shared_ptr<Call> make_call(Request&& request) {
  if (!request.ref->targets || request.ref->caller->state().is_inherited())
    return std::allocate_shared<Call>(PoolAllocator<Call>(), std::move(request));
  std::shared_ptr<Targets> targets = request.ref->targets;
  request.ref = targets->present().ref;
  return std::make_shared<FailOver>(std::move(request), std::move(targets));
}

Async<RpcEndpointRef> make_look_up(Caller& caller, const RpcEndpointAddress& target, const AskOptions& options) {
  Request request = look_up_request(caller, target, options);
  if (target.addresses().size() == 1) {
    return {make_call(std::move(request)), [](Operation& done) {
              return ref_in(done.reply, static_cast<Call&>(done).request().ref->address, done.caller());
            }};
  }
  return {
      std::make_shared<FailOver>(std::move(request), std::make_shared<Targets>(target)), [](Operation& done) {
        return RpcEndpointRef(std::make_shared<RefState>(done.caller().share(), static_cast<FailOver&>(done).targets));
      }};
}

std::shared_ptr<const RefState> target_for_send(const RefState& ref) {
  Caller& caller = *ref.caller;
  caller.state().check_not_inherited();
  auto present = ref.targets->present().ref;
  if (!present->remembered() && !caller.peers().peer_of(*present) && !ref.targets->is_probed.exchange(true)) {
    auto end = [targets = ref.targets](const std::exception_ptr& /*error*/, const BodyPtr& /*reply*/) {
      targets->is_probed = false;
    };
    std::make_shared<FailOver>(look_up_request(caller, ref.targets->all(), {}), ref.targets)
        ->start(continue_with(std::move(end)));
  }
  return present;
}

}  // namespace rpcenv::detail
