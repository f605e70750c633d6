#include <rpcenv/rpc_env.h>

#include "rpcenv/api/env_core.h"
#include "rpcenv/calls/fail_over.h"
#include "rpcenv/calls/ref_state.h"
#include "rpcenv/calls/reserved_names.h"
#include "rpcenv/calls/verifier_requests.h"
#include "rpcenv/endpoints/hosted_endpoint.h"

namespace rpcenv {
namespace {

// Returns the registration of the ref's endpoint.
std::uint64_t stop_endpoint(detail::EnvCore& core, const RpcEndpointRef& ref) {
  const auto present = detail::RefState::present(ref);
  const detail::RefState& state = *present;
  if (state.peer != core.peers().self().id) {
    throw RpcError(ErrorCode::invalid_argument,
                   fmt::format("cannot stop {}: it is in another env", detail::describe(state)));
  }
  const auto endpoint = detail::is_reserved_name(state.lane) ? nullptr : core.endpoints().find(state.lane);
  const RpcEndpointRef current = endpoint ? endpoint->self() : RpcEndpointRef();
  if (current && detail::RefState::of(current)->registration == state.registration) core.endpoints().stop(*endpoint);
  return state.registration;
}

detail::CallRequest request_of(const detail::LookUp& look_up, const AskOptions& options) {
  return look_up.targets ? look_up_among(look_up.targets, options) : detail::look_up_request(look_up.target, options);
}

}  // namespace

detail::LookUp::LookUp(std::shared_ptr<Caller> user, RpcEndpointAddress wanted)
    : caller(std::move(user)),
      target(std::move(wanted)),
      targets(target.addresses().size() > 1 ? std::make_shared<Targets>(target) : nullptr) {}

void detail::LookUp::start(const AskOptions& options, CompletionPtr completion) const {
  caller->start(request_of(*this, options), std::move(completion));
}

RpcEndpointRef detail::LookUp::await(const AskOptions& options) const {
  return (*this)(caller->await(request_of(*this, options)));
}

RpcEndpointRef detail::LookUp::operator()(BodyPtr reply) const {
  return targets ? RpcEndpointRef(std::make_shared<RefState>(caller, targets))
                 : ref_in(std::move(reply), target, *caller);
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
  return detail::LookUp(caller(), target).await(options);
}

RpcEndpointRef RpcEnv::ref(EndpointRef::Reader field) { return detail::RefState::read(caller(), field, std::nullopt); }

void RpcEnv::stop(const RpcEndpointRef& ref) { stop_endpoint(*core_, ref); }

std::shared_ptr<detail::Caller> RpcEnv::caller() const { return core_->caller().share(); }

void RpcEnv::start_stop(detail::EnvCore& core, const RpcEndpointRef& ref, detail::CompletionPtr completion) {
  if (core.state().is_inherited()) return core.caller().start({}, std::move(completion));
  core.caller().start(detail::watch_request(*detail::RefState::present(ref), stop_endpoint(core, ref)),
                      std::move(completion));
}

void RpcEnv::disconnect(const Peer& peer, std::string_view reason) {
  core_->peers().disconnect(peer.id, std::string(reason));
}

TimePoint RpcEnv::now() const noexcept { return core_->caller().now(); }

void RpcEnv::start_sleep(detail::EnvCore& core, const AskOptions& length, detail::CompletionPtr completion) {
  core.caller().start(detail::timer_request(detail::CallKind::sleep, length), std::move(completion));
}

void RpcEnv::await_sleep(const AskOptions& length) {
  core_->caller().await(detail::timer_request(detail::CallKind::sleep, length));
}

void RpcEnv::shutdown() { core_->shutdown(); }

void RpcEnv::shutdown_within(const AskOptions& limit) { core_->shutdown(*limit.timeout()); }

void RpcEnv::await_termination() { core_->await_termination(); }

bool RpcEnv::await_termination_within(const AskOptions& limit) { return core_->await_termination(*limit.timeout()); }

void RpcEnv::on_dead_letter(std::function<void(const DeadLetter&)> callback) {
  core_->dead_letters().set_callback(std::move(callback));
}

FileServer& RpcEnv::file_server() noexcept { return core_->files(); }

FileChannel RpcEnv::open_channel(std::string_view uri, const AskOptions& options) {
  FileChannel channel(detail::DownloadAccess(caller(), uri, options));
  channel.read({});
  return channel;
}

PingResult RpcEnv::ping(const RpcAddress& address, const AskOptions& options) {
  return detail::PingOperation(caller(), address).await(options);
}

std::vector<EndpointInfo> RpcEnv::list_endpoints(const RpcAddress& address, const AskOptions& options) {
  return detail::list_endpoints(core_->caller(), address, options);
}

EnvStats RpcEnv::stats(const RpcAddress& address, const AskOptions& options) {
  return detail::fetch_stats(core_->caller(), address, options);
}

EnvStats RpcEnv::stats() const { return core_->stats(); }

const std::optional<RpcAddress>& RpcEnv::status_address() const noexcept { return core_->status_address(); }

}  // namespace rpcenv
