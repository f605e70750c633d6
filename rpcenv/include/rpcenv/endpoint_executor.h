#pragma once

#include <memory>
#include <utility>

#include <boost/asio/execution/blocking.hpp>
#include <boost/asio/execution/context.hpp>
#include <boost/asio/execution_context.hpp>

#include <rpcenv/detail/build_check.h>
#include <rpcenv/detail/task.h>

namespace rpcenv {

namespace detail {
struct ExecutorTarget;
class HostedEndpoint;
}  // namespace detail

/// An Asio executor that runs work through one endpoint's inbox, so a thread-safe endpoint needs no lock for its
/// timers, sockets and coroutines. A full inbox never refuses the work. It runs after `on_start`, and its exceptions go
/// to `on_error`. Once the endpoint has stopped, it is destroyed unrun. Any thread may use it, even after the env ends.
class EndpointExecutor {
 public:
  /// Puts `function` in the inbox or, in the endpoint's own handlers, may call it at once.
  template <typename Function>
  void execute(Function&& function) const {
    submit(std::forward<Function>(function));
  }

  /// For Asio: where the timers and sockets that are made on it wait.
  boost::asio::execution_context& query(boost::asio::execution::context_t /*property*/) const { return context(); }
  /// For Asio: whether `execute` may call its function at once.
  boost::asio::execution::blocking_t query(boost::asio::execution::blocking_t property) const noexcept {
    if (may_run_at_once_) return property.possibly;
    return property.never;
  }
  /// For Asio: an executor that always goes through the inbox.
  EndpointExecutor require(boost::asio::execution::blocking_t::never_t /*property*/) const noexcept {
    return {target_, false};
  }
  /// For Asio: an executor that may call at once.
  EndpointExecutor require(boost::asio::execution::blocking_t::possibly_t /*property*/) const noexcept {
    return {target_, true};
  }

  /// They are equal if they have the same endpoint, and both or neither may call at once.
  friend bool operator==(const EndpointExecutor& a, const EndpointExecutor& b) noexcept;

 private:
  friend class detail::HostedEndpoint;
  EndpointExecutor(std::shared_ptr<const detail::ExecutorTarget> target, bool may_run_at_once) noexcept
      : target_(std::move(target)), may_run_at_once_(may_run_at_once) {}

  void submit(detail::Task work) const;
  boost::asio::execution_context& context() const;

  std::shared_ptr<const detail::ExecutorTarget> target_;
  bool may_run_at_once_;
};

}  // namespace rpcenv
