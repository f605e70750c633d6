#pragma once

#include <exception>
#include <list>
#include <memory>
#include <mutex>

#include <boost/asio/cancellation_signal.hpp>

#include <rpcenv/detail/handler.h>
#include <rpcenv/endpoint_executor.h>

#include "rpcenv/calls/call_owner.h"

namespace rpcenv::detail {

/// The running coroutines of one endpoint, so that its stop can cancel them. For that endpoint's handlers only.
class Coroutines {
 public:
  /// Is told how a coroutine ended, and keeps this object alive until then.
  using OnEnd = std::function<void(const std::exception_ptr&)>;

  /// Runs `coroutine` up to its first wait.
  void spawn(const EndpointExecutor& executor, Coroutine coroutine, bool is_handler, OnEnd on_end);
  /// While no other handler runs.
  void cancel(Cancels which);

 private:
  struct Running {
    // It lasts as long as its coroutine, which a crash may destroy before its end.
    std::weak_ptr<boost::asio::cancellation_signal> signal;
    bool is_handler;
  };

  std::mutex mutex_;
  std::list<Running> running_;
};

}  // namespace rpcenv::detail
