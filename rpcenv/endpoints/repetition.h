#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "rpcenv/endpoints/hosted_endpoint.h"

namespace rpcenv::detail {

/// One periodic task of an endpoint: a chain of ticks, each of which keeps this object alive.
/// It runs in the endpoint's inbox, except that any thread may call `cancel`.
class Repetition : public std::enable_shared_from_this<Repetition> {
 public:
  /// The result of `function` is valid if it is a coroutine.
  Repetition(HostedEndpoint& endpoint, Duration period, std::function<Coroutine()> function);

  /// Sets the first tick.
  void start();
  void cancel();

 private:
  static Coroutine await_and_go_on(std::shared_ptr<Repetition> self, Coroutine run);

  void set_next_tick();
  void on_tick();

  HostedEndpoint& endpoint_;
  const std::weak_ptr<Caller> caller_;
  const Duration period_;
  const std::function<Coroutine()> function_;
  TimePoint due_;
  std::atomic<CallId> tick_ = 0;
  std::atomic<bool> is_cancelled_ = false;
};

}  // namespace rpcenv::detail
