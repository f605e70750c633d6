#include <ostream>

#include <rpcenv/rpc_endpoint_ref.h>

#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/ref_state.h"
#include "serialization/base/text.h"

namespace rpcenv {

using detail::RefState;

namespace {

const BodyPtr& body_of(const AnyMessage& message) {
  if (!message) throw RpcError(ErrorCode::invalid_argument, "an empty Message cannot be sent");
  return message.body();
}

}  // namespace

const std::string& RpcEndpointRef::name() const { return RefState::of(*this)->lane; }

const std::optional<RpcAddress>& RpcEndpointRef::address() const { return RefState::of(*this)->address; }

bool RpcEndpointRef::is_hosted_by(const Peer& peer) const {
  const RefState& state = *RefState::of(*this);
  return state.peer == peer.id ||
         (!state.caller->state().is_inherited() && state.caller->peers().peer_of(state) == peer);
}

void RpcEndpointRef::write_to(EndpointRef::Builder field) const {
  const RefState& state = *RefState::of(*this);
  field.setName(state.lane);
  field.setPeer(static_cast<std::uint64_t>(state.peer));
  field.setHost(state.advertised ? state.advertised->host() : std::string());
  field.setPort(state.advertised ? state.advertised->port() : 0);
  field.setRegistration(state.registration);
}

void RpcEndpointRef::send(const AnyMessage& message) const {
  if (try_send(message)) return;
  throw RpcError(ErrorCode::overloaded, fmt::format("send to {}: this env's outbox for it is full, at {} bytes "
                                                    "(spark.rpc.outbox.maxSize); send_sync waits for room",
                                                    detail::describe(*state_), state_->caller->conf().max_outbox_size));
}

bool RpcEndpointRef::try_send(const AnyMessage& message) const {
  return RefState::of(*this)->caller->try_send(state_, body_of(message));
}

void RpcEndpointRef::send_sync(const AnyMessage& message, const AskOptions& options) const {
  RefState::of(*this)->caller->await({detail::CallKind::send, state_, body_of(message), 0, options});
}

void RpcEndpointRef::start_send(const AnyMessage& message, const AskOptions& options,
                                detail::CompletionPtr completion) const {
  RefState::of(*this)->caller->start({detail::CallKind::send, state_, body_of(message), 0, options},
                                     std::move(completion));
}

void RpcEndpointRef::start_ask(const AnyMessage& request, std::uint64_t reply_type, const AskOptions& options,
                               detail::CompletionPtr completion) const {
  RefState::of(*this)->caller->start({detail::CallKind::ask, state_, body_of(request), reply_type, options},
                                     std::move(completion));
}

BodyPtr RpcEndpointRef::await_reply(const AnyMessage& request, std::uint64_t reply_type,
                                    const AskOptions& options) const {
  return RefState::of(*this)->caller->await({detail::CallKind::ask, state_, body_of(request), reply_type, options});
}

bool operator==(const RpcEndpointRef& a, const RpcEndpointRef& b) noexcept {
  if (!a || !b) return !a && !b;
  return a.state_->peer == b.state_->peer && a.state_->lane == b.state_->lane;
}

std::string to_string(const RpcEndpointRef& ref) {
  if (!ref) return "(no endpoint)";
  if (!ref.address()) return "spark-client://" + percent_encode(ref.name());
  return RpcEndpointAddress(*ref.address(), ref.name()).to_spark_url();
}

std::ostream& operator<<(std::ostream& out, const RpcEndpointRef& ref) { return out << to_string(ref); }

}  // namespace rpcenv

std::size_t std::hash<rpcenv::RpcEndpointRef>::operator()(const rpcenv::RpcEndpointRef& ref) const noexcept {
  return ref ? std::hash<std::string>()(ref.state_->lane) ^ static_cast<std::size_t>(ref.state_->peer) : 0;
}
