#include "rpcenv/calls/operation.h"

#include <string_view>
#include <utility>

#include <rpcenv/rpc_env.h>

#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/waiter.h"

namespace rpcenv::detail {
namespace {

using Place = Completion::Place;

class Timer final : public Operation {
 public:
  Timer(Caller& caller, Duration length) : Operation(caller), env_(caller.share()), length_(length) {}

  std::string describe() const override { return "sleep"; }
  bool is_aborted_at(ShutdownStep step) const override {
    return step > ShutdownStep::begun || (!context_.is_accepted_work && owner() == nullptr);
  }

 private:
  TimePoint prepare() override { return after(started(), length_); }
  void begin(Flush /*flush*/) override {
    const bool is_outside = !context_.is_accepted_work && HandlerScope::endpoint() == nullptr;
    if (env_->has_stopped_timers() || (is_outside && env_->state().is_stopping()))
      throw error_for(Abort::env_stopped, Ran::no);
  }
  void on_abort(Abort cause) override { cause == Abort::timeout ? complete() : fail(error_for(cause, Ran::no)); }

  const std::shared_ptr<Caller> env_;
  const Duration length_;
};

}  // namespace

RpcError error_for(Abort cause, Ran ran) {
  switch (cause) {
    case Abort::timeout:
      return {ErrorCode::timeout, "its time ran out", ran};
    case Abort::cancelled:
      return {ErrorCode::cancelled, "it was cancelled", ran};
    case Abort::outer_cancelled:
      return {ErrorCode::cancelled, "the call that it is made within was cancelled", ran};
    case Abort::endpoint_stopped:
      return {ErrorCode::cancelled, "the endpoint that made it has stopped", ran};
    default:
      return {ErrorCode::env_stopped, "this env has shut down", ran};
  }
}

std::optional<RpcError> error_in(const std::exception_ptr& error) {
  return error ? std::optional(RpcError::from(error)) : std::nullopt;
}

CompletionPtr continue_with(Continuation next, Place place) {
  struct Next final : Completion {
    Next(Place where, Continuation given) : Completion(where), next(std::move(given)) {}
    void invoke(std::exception_ptr error, Operation& operation) override { next(error, std::move(operation.reply)); }
    Continuation next;
  };
  return std::make_unique<Next>(place, std::move(next));
}

void start(const OperationPtr& operation, CompletionPtr completion) {
  Caller& caller = operation->caller();
  if (!caller.state().is_inherited()) {
    if (completion->place != Place::own_executor) caller.completions().check_can_complete();
    return operation->start(std::move(completion), HandlerScope::take_flush());
  }
  // A forked child has none of the env's threads to run the handler on.
  Completion& target = *completion;
  auto fail = [operation, completion = std::move(completion)] {
    completion->invoke(std::make_exception_ptr(EnvState::inherited_error()), *operation);
  };
  target.place == Place::own_executor ? target.post(std::move(fail)) : fail();
}

void await(Operation& operation) { operation.await(); }

void cancel(const std::weak_ptr<Operation>& operation) {
  if (const auto alive = operation.lock()) alive->abort(Abort::cancelled);
}

void Operation::start(CompletionPtr completion, Flush flush, const RequestContext* parent) noexcept {
  launch(std::move(completion), flush, parent != nullptr, set_up(parent));
}

void Operation::await() {
  check_may_block();
  is_blocking_ = true;
  const std::optional<RpcError> refusal = set_up(nullptr);
  const auto link = route_ != nullptr && expects_bytes_ ? route_->remembered() : nullptr;
  auto completion = std::make_unique<Waiter>(caller_.runtime(), link ? link->io_loop() : nullptr);
  Waiter& waiter = *completion;
  const Duration ends_within = deadline_ == never ? Duration::max() : deadline_ - started_;
  launch(std::move(completion), expects_bytes_ ? Flush::now : HandlerScope::take_flush(), false, refusal);
  waiter.wait(caller_.poll_time(), {[this] { return "the outcome of its " + describe(); }, ends_within});
  leave();
  finish(error_, false);
  if (error_) std::rethrow_exception(std::move(error_));
}

void Operation::check_may_block() const {
  caller_.state().check_not_inherited();
  if (const std::string_view why = caller_.why_blocking_deadlocks(route_); !why.empty())
    throw RpcError(ErrorCode::would_deadlock, fmt::format("a blocking call would deadlock, since {}", why))
        .within(describe());
}

std::optional<RpcError> Operation::set_up(const RequestContext* parent) try {
  context_ = parent != nullptr ? *parent : ContextScope::current();
  started_ = has_long_timeout_ ? caller_.runtime().coarse_now() : caller_.now();
  deadline_ = prepare();
  return std::nullopt;
} catch (const RpcError& refusal) {
  return refusal;
}

void Operation::launch(CompletionPtr completion, Flush flush, bool is_step,
                       const std::optional<RpcError>& refusal) noexcept {
  place_ = completion->place;
  completion_ = std::move(completion);
  EndpointState* const maker = is_step ? nullptr : HandlerScope::endpoint();
  if (maker != nullptr && (place_ == Place::inbox || place_ == Place::own_executor)) {
    stopped_by_ = owner_ = maker;
    StopDelay delay = maker->has_cancelled(context_.is_accepted_work) ? StopDelay() : maker->delay_stop();
    &maker->home() == &caller_ ? hold(*maker, std::move(delay)) : join(*maker, weak_from_this(), std::move(delay));
  } else if (stopped_by_ != nullptr || (maker != nullptr && &maker->home() != &caller_)) {
    join(stopped_by_ != nullptr ? *stopped_by_ : *maker, weak_from_this(), {});
  }
  const Abort early = phase_.load();
  caller_.add(*this);
  try {
    if (early != starting) throw error_for(early, Ran::no);
    refusal ? void(fail(*refusal)) : begin(flush);
  } catch (const RpcError& error) {
    fail(error);
  }
  if (const Abort cause = phase_.exchange(running); cause != starting && caller_.find(id_)) on_abort(cause);
}

void Operation::abort(Abort cause) {
  Abort phase = starting;
  if (caller_.state().is_inherited() || phase_.compare_exchange_strong(phase, cause)) return;
  if (phase == running && caller_.find(id_)) on_abort(cause);
}

void Operation::on_stop_step(StopStep step) {
  if (step == StopStep::blocked_calls) return abort(Abort::env_stopped);
  const bool is_meant =
      step == StopStep::all_calls || (step == StopStep::background_calls && !context_.is_accepted_work);
  if (is_meant && stopped_by_ != nullptr) abort(Abort::endpoint_stopped);
}

bool Operation::claim() { return caller_.take(id_) != nullptr; }

bool Operation::complete(std::exception_ptr error, BodyPtr result) {
  if (!claim()) return false;
  reply = std::move(result);
  deliver(std::move(error));
  return true;
}

bool Operation::fail(const RpcError& why) {
  if (!claim()) return false;
  deliver(explain(why));
  return true;
}

bool Operation::break_future(const std::exception_ptr& why) {
  if (place_ != Place::future || !claim()) return false;
  std::exchange(completion_, nullptr)->invoke(why, *this);
  return true;
}

void Operation::deliver(std::exception_ptr error) {
  Completions::Batch batch(caller_.completions());
  deliver(std::move(error), shared_from_this(), batch);
}

void Operation::deliver(std::exception_ptr error, OperationPtr self, Completions::Batch& batch) {
  error_ = std::move(error);
  if (place_ == Place::blocked_thread) return completion_->invoke(nullptr, *this);
  auto run = [this, self = std::move(self)] { run_completion(place_ == Place::any_thread); };
  if (place_ == Place::any_thread) return when_unlocked(std::move(run));
  if (place_ != Place::own_executor)
    return batch.add(owner_, place_ == Place::future, id_, make_callback(owner_, std::move(run)));
  batch.flush();
  auto post = [this, run = std::move(run)] {
    post_to_own_executor(*completion_, run);
    leave();  // An executor that nobody runs must not delay the endpoint's stop.
  };
  // An inbox gets it at once, so that it keeps its place among the messages of its peer.
  completion_->posts_to_endpoint() ? post() : when_unlocked(std::move(post));
}

void Operation::run_completion(bool is_quick) {
  finish(error_, is_quick);
  const ContextScope scope(context_);
  std::exchange(completion_, nullptr)->invoke(std::move(error_), *this);
  leave();
}

Operation& OperationGroup::add(const OperationPtr& operation) {
  const std::lock_guard lock(mutex_);
  if (operations_.size() == operations_.capacity())
    std::erase_if(operations_, [](const auto& weak) { return weak.expired(); });
  cause_ ? operation->abort(*cause_) : operations_.push_back(operation);
  return *operation;
}

void OperationGroup::start_timer(Caller& caller, Duration length, std::function<void()> ring) {
  auto next = [ring = std::move(ring)](const std::exception_ptr& error, const BodyPtr& /*none*/) {
    if (!error) ring();
  };
  const RequestContext accepted{.is_accepted_work = true};
  add(make_timer(caller, length)).start(continue_with(std::move(next)), Flush::posted, &accepted);
}

void OperationGroup::abort(Abort cause) {
  std::unique_lock lock(mutex_);
  if (cause_) return;
  cause_ = cause;
  const auto operations = std::exchange(operations_, {});
  lock.unlock();
  for (const auto& weak : operations) {
    if (const auto operation = weak.lock()) operation->abort(cause);
  }
}

std::optional<Abort> OperationGroup::cause() const {
  const std::lock_guard lock(mutex_);
  return cause_;
}

OperationPtr make_timer(Caller& caller, Duration length, bool is_periodic) {
  auto timer = std::make_shared<Timer>(caller, length);
  timer->is_periodic = is_periodic;
  return timer;
}

Async<void> make_sleep(Caller& caller, const AskOptions& length) { return {make_timer(caller, *length.timeout())}; }

}  // namespace rpcenv::detail
