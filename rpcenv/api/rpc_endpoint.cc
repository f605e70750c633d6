#include <rpcenv/rpc_endpoint.h>

#include "rpcenv/api/env_core.h"
#include "rpcenv/calls/handler_scope.h"
#include "rpcenv/endpoints/hosted_endpoint.h"

namespace rpcenv {

using detail::HostedEndpoint;

RpcEndpoint::RpcEndpoint(RpcEnv& env, bool is_serial, std::size_t own_threads)
    : env_(env.core_), hosted_(std::make_shared<HostedEndpoint>(env.core_->endpoint_host(), is_serial, own_threads)) {}

// One that was never registered may still hold work, and that work its executor.
RpcEndpoint::~RpcEndpoint() {
  if (!hosted_->host().state.is_inherited()) hosted_->inbox().close();
}

IsolatedRpcEndpoint::IsolatedRpcEndpoint(RpcEnv& env, std::size_t thread_count)
    : RpcEndpoint(env, thread_count == 1, thread_count) {
  if (thread_count == 0) throw RpcError(ErrorCode::invalid_argument, "an isolated endpoint needs at least one thread");
}

void RpcEndpoint::on_error(const std::exception_ptr& error) {
  hosted_->host().warnings.log(fmt::format("in endpoint {}: {}", quote(hosted_->name()), RpcError::from(error).what()));
}

RpcEndpointRef RpcEndpoint::self() const { return hosted_->self(); }

void RpcEndpoint::stop() {
  hosted_->host().state.check_not_inherited();
  hosted_->host().table.stop(*hosted_);
}

EndpointExecutor RpcEndpoint::executor() const { return hosted_->executor(); }

void RpcEndpoint::set_slow_handler_time(std::chrono::nanoseconds time) { hosted_->meter().set_slow_time(time); }

void RpcEndpoint::publish_status(EndpointStatus status) {
  hosted_->host().state.check_not_inherited();
  hosted_->meter().publish(std::move(status));
}

void RpcEndpoint::add_handler(const detail::HandlerKey& key, std::unique_ptr<detail::Handler> handler) {
  hosted_->add_handler(key, std::move(handler));
}

void RpcEndpoint::spawn(boost::asio::awaitable<void> coroutine) {
  executor().execute(
      [hosted = hosted_.get(), coroutine = std::move(coroutine)]() mutable { hosted->spawn(std::move(coroutine)); });
}

void EndpointExecutor::submit(detail::Task work) const {
  HostedEndpoint& endpoint = target_->endpoint;
  endpoint.host().state.check_not_inherited();
  if (may_run_at_once_ && detail::HandlerScope::endpoint() == &endpoint) {
    const detail::ContextScope scope(target_->context);
    return work();
  }
  endpoint.post(std::move(work), target_->context);
}

boost::asio::execution_context& EndpointExecutor::context() const {
  target_->endpoint.host().state.check_not_inherited();
  return target_->endpoint.home().platform().asio_context();
}

bool operator==(const EndpointExecutor& a, const EndpointExecutor& b) noexcept {
  const auto endpoint_of = [](const EndpointExecutor& one) { return one.target_ ? &one.target_->endpoint : nullptr; };
  return endpoint_of(a) == endpoint_of(b) && a.may_run_at_once_ == b.may_run_at_once_;
}

}  // namespace rpcenv
