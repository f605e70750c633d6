#include <rpcenv/rpc_env.h>

#include "rpcenv/api/env_core.h"
#include "rpcenv/calls/fail_over.h"
#include "rpcenv/calls/ref_state.h"
#include "rpcenv/calls/verifier_requests.h"
#include "rpcenv/endpoints/hosted_endpoint.h"
#include "rpcenv/stats/stats_codec.h"
#include "rpcenv/verifier/verifier.h"

namespace rpcenv {
namespace {

void stop_endpoint(detail::EnvCore& core, const detail::RefState& ref) {
  if (ref.peer != core.peers().self().id)
    throw RpcError(ErrorCode::invalid_argument,
                   fmt::format("cannot stop {}: it is in another env", detail::describe(ref)));
  const auto endpoint = detail::is_reserved_name(ref.lane) ? nullptr : core.endpoints().find(ref.lane);
  if (endpoint && endpoint->matches(ref.registration)) core.endpoints().stop(*endpoint);
}

template <typename T>
Message<detail::Reply<T>> ask_verifier(detail::Caller& caller, const RpcAddress& address, const AskOptions& options) {
  const auto call = make_call(verifier_request(caller, {}, address, make_message<T>(), options));
  call->await();
  return Message<detail::Reply<T>>(call->reply);
}

}  // namespace

detail::Async<void> detail::make_stop(EnvCore& core, const RpcEndpointRef& ref) {
  const auto present = RefState::present(ref);
  if (!core.state().is_inherited()) stop_endpoint(core, *present);
  return {make_call(watch_request(core.caller(), *present))};
}

RpcEnv::RpcEnv(const RpcConf& conf)
    : core_(detail::EnvCore::start(conf, detail::make_real_platform())), is_owner_(true) {}

// NOLINTNEXTLINE(bugprone-exception-escape): the conditions rule out the cases in which those calls throw
RpcEnv::~RpcEnv() {
  if (!is_owner_ || core_->state().is_inherited()) return;
  core_->shutdown();
  if (MessageLoop::current() == nullptr && !IoScope::is_entered()) core_->await_termination();
}

const std::optional<RpcAddress>& RpcEnv::address() const noexcept { return self().address(); }

const Peer& RpcEnv::self() const noexcept { return core_->self(); }

RpcEndpointRef RpcEnv::setup_endpoint(std::string_view name, std::shared_ptr<RpcEndpoint> endpoint) {
  return core_->endpoints().add(std::string(name), std::move(endpoint), detail::EndpointTable::Owner::user);
}

RpcEndpointRef RpcEnv::setup_endpoint_ref(const RpcEndpointAddress& target, const AskOptions& options) {
  return make_look_up(core_->caller(), target, options).wait();
}

RpcEndpointRef RpcEnv::ref(EndpointRef::Reader field) { return detail::RefState::read(caller(), field, std::nullopt); }

void RpcEnv::stop(const RpcEndpointRef& ref) { stop_endpoint(*core_, *detail::RefState::present(ref)); }

std::shared_ptr<detail::Caller> RpcEnv::caller() const { return core_->caller().share(); }

void RpcEnv::disconnect(const Peer& peer, std::string_view reason) {
  core_->peers().disconnect(peer.id, std::string(reason));
}

TimePoint RpcEnv::now() const noexcept { return core_->caller().now(); }

void RpcEnv::shutdown() { core_->shutdown(); }

void RpcEnv::shutdown_within(const AskOptions& limit) { core_->shutdown(*limit.timeout()); }

void RpcEnv::await_termination() { core_->await_termination(); }

bool RpcEnv::await_termination_within(const AskOptions& limit) { return core_->await_termination(*limit.timeout()); }

void RpcEnv::on_dead_letter(std::function<void(const DeadLetter&)> callback) {
  core_->dead_letters().set_callback(std::move(callback));
}

FileServer& RpcEnv::file_server() noexcept { return core_->files(); }

FileChannel RpcEnv::open_channel(std::string_view uri, const AskOptions& options) {
  return make_download(core_->caller(), uri, options).wait();
}

PingResult RpcEnv::ping(const RpcAddress& address, const AskOptions& options) {
  return make_ping(core_->caller(), address, options).wait();
}

std::vector<EndpointInfo> RpcEnv::list_endpoints(const RpcAddress& address, const AskOptions& options) {
  return detail::decode_endpoints(*ask_verifier<wire::ListEndpoints>(core_->caller(), address, options));
}

EnvStats RpcEnv::stats(const RpcAddress& address, const AskOptions& options) {
  return detail::decode_stats(*ask_verifier<wire::GetStats>(core_->caller(), address, options));
}

EnvStats RpcEnv::stats() const { return core_->stats(); }

const std::optional<RpcAddress>& RpcEnv::status_address() const noexcept { return core_->status_address(); }

}  // namespace rpcenv
