#include "rpcenv/endpoints/repetition.h"

#include "rpcenv/calls/caller.h"

namespace rpcenv::detail {

Repetition::Repetition(HostedEndpoint& endpoint, Duration period, std::function<Coroutine()> function)
    : endpoint_(endpoint), caller_(endpoint.home().share()), period_(period), function_(std::move(function)) {}

void Repetition::start() {
  due_ = endpoint_.home().now();
  set_next_tick();
}

void Repetition::cancel() {
  is_cancelled_ = true;
  if (const auto caller = caller_.lock()) caller->cancel(tick_);
}

void Repetition::set_next_tick() {
  if (is_cancelled_ || endpoint_.is_unwinding()) return;
  Caller& caller = endpoint_.home();
  const TimePoint time = caller.now();
  due_ = after(time - (time - due_) % period_, period_);
  auto tick = [self = shared_from_this()](const std::exception_ptr& error) {
    if (!error) self->on_tick();
  };
  tick_ = caller.start(timer_request(CallKind::tick, due_ - time),
                       make_completion<false>(std::move(tick), WithNothing()), Flush::posted);
}

void Repetition::on_tick() {
  if (is_cancelled_ || endpoint_.work().is_stopping()) return;
  try {
    if (Coroutine run = function_(); run.valid())
      return endpoint_.spawn(await_and_go_on(shared_from_this(), std::move(run)));
  } catch (...) {
    endpoint_.report(std::current_exception());
  }
  set_next_tick();
}

Coroutine Repetition::await_and_go_on(std::shared_ptr<Repetition> self, Coroutine run) {
  try {
    co_await std::move(run);
  } catch (...) {
    self->set_next_tick();
    throw;
  }
  self->set_next_tick();
}

}  // namespace rpcenv::detail
