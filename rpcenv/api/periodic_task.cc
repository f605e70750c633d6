#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include <boost/asio/use_awaitable.hpp>

#include <rpcenv/rpc_endpoint.h>

#include "rpcenv/calls/caller.h"
#include "rpcenv/endpoints/hosted_endpoint.h"

namespace rpcenv {
namespace detail {
namespace {

// A chain of timers, each of which keeps this object alive. It runs in the endpoint's inbox.
class Ticks : public OperationGroup, public std::enable_shared_from_this<Ticks> {
 public:
  Ticks(HostedEndpoint& endpoint, Duration period, std::function<Coroutine()> function)
      : endpoint_(endpoint), period_(period), function_(std::move(function)) {}

  void set_next() {
    if (endpoint_.has_cancelled(false)) return;
    const TimePoint time = endpoint_.home().now();
    due_ = after(due_ ? time - (time - *due_) % period_ : time, period_);
    auto next = [self = shared_from_this()](const std::exception_ptr& error, const BodyPtr& /*none*/) {
      if (!error) self->run();
    };
    add(make_timer(endpoint_.home(), *due_ - time, true))
        .start(continue_with(std::move(next), Completion::Place::inbox));
  }

 private:
  void run() {
    if (cause() || endpoint_.is_stopping()) return;
    try {
      if (Coroutine body = function_(); body.valid())
        return endpoint_.spawn(await_and_go_on(shared_from_this(), std::move(body)));
    } catch (...) {
      endpoint_.report(std::current_exception());
    }
    set_next();
  }

  static Coroutine await_and_go_on(std::shared_ptr<Ticks> self, Coroutine body) {
    try {
      co_await std::move(body);
    } catch (...) {
      self->set_next();
      throw;
    }
    self->set_next();
  }

  HostedEndpoint& endpoint_;
  const Duration period_;
  const std::function<Coroutine()> function_;
  std::optional<TimePoint> due_;
};

}  // namespace
}  // namespace detail

PeriodicTask RpcEndpoint::repeat(std::chrono::nanoseconds period, std::function<detail::Coroutine()> function) {
  if (period <= Duration::zero())
    throw RpcError(ErrorCode::invalid_argument, "the period of a periodic task must be positive");
  const auto ticks = std::make_shared<detail::Ticks>(*hosted_, period, std::move(function));
  executor().execute([ticks] { ticks->set_next(); });
  return PeriodicTask(ticks);
}

void PeriodicTask::cancel() const {
  if (const auto ticks = ticks_.lock()) ticks->abort(detail::Abort::cancelled);
}

}  // namespace rpcenv
