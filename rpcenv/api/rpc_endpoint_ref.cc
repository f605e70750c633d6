#include <ostream>

#include <rpcenv/rpc_endpoint_ref.h>

#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/fail_over.h"
#include "rpcenv/calls/ref_state.h"
#include "rpcenv/streams/asker_end.h"
#include "serialization/base/text.h"

namespace rpcenv {

using detail::body_to_send;
using detail::RefState;
using detail::Request;

const std::string& RpcEndpointRef::name() const { return RefState::of(*this)->lane; }

const std::optional<RpcAddress>& RpcEndpointRef::address() const {
  const RefState& state = *RefState::of(*this);
  return state.targets ? state.targets->present_address() : state.address;
}

bool RpcEndpointRef::is_hosted_by(const Peer& peer) const {
  const auto present = RefState::present(*this);
  const RefState& state = *present;
  return state.peer == peer.id ||
         (!state.caller->state().is_inherited() && state.caller->peers().peer_of(state) == peer);
}

RpcEndpointRef RpcEndpointRef::pinned() const {
  const auto present = RefState::present(*this);
  return present->pinned_to(present->lane, present->registration);
}

void RpcEndpointRef::write_to(EndpointRef::Builder field) const { RefState::write(*this, field); }

void RpcEndpointRef::send(const AnyMessage& message) const { send(message, AskOptions()); }

void RpcEndpointRef::send(const AnyMessage& message, const AskOptions& options) const {
  if (try_send(message, options)) return;
  throw RpcError(ErrorCode::overloaded,
                 fmt::format("send to {}: this env's outbox for it is full, at {} bytes "
                             "(spark.rpc.outbox.maxSize); send_sync waits for room",
                             detail::describe(*RefState::present(*this)), state_->caller->conf().max_outbox_size));
}

bool RpcEndpointRef::try_send(const AnyMessage& message) const { return try_send(message, AskOptions()); }

bool RpcEndpointRef::try_send(const AnyMessage& message, const AskOptions& options) const {
  const RefState& state = *RefState::of(*this);
  if (!state.targets) return detail::try_send(state_, body_to_send(message), options);
  return detail::try_send(target_for_send(state), body_to_send(message), options);
}

void RpcEndpointRef::send_sync(const AnyMessage& message, const AskOptions& options) const {
  make_send(message, options).wait();
}

detail::Async<void> RpcEndpointRef::make_send(AnyMessage message, const AskOptions& options) const {
  return {make_call(Request{Request::Kind::send, RefState::of(*this), body_to_send(std::move(message)), 0, options})};
}

detail::Async<BodyPtr> RpcEndpointRef::make_ask(RpcEndpointRef ref, AnyMessage request, std::uint64_t reply_type,
                                                const AskOptions& options) {
  RefState::of(ref);
  return {make_call(Request{Request::Kind::ask, std::move(ref.state_), body_to_send(std::move(request)), reply_type,
                            options}),
          [](detail::Operation& done) { return std::move(done.reply); }};
}

detail::StreamAccess RpcEndpointRef::start_stream(const AnyMessage& request, std::uint64_t output_type,
                                                  std::uint64_t reply_type, const AskOptions& options) const {
  const auto bounds = options.timeout() ? Request::Timeout::whole_call : Request::Timeout::until_accepted;
  const auto end = detail::AskerEnd::open(
      {Request::Kind::stream, RefState::of(*this), body_to_send(request), reply_type, options, bounds}, output_type);
  auto on_last_handle = [kept = end](detail::StreamEnd* /*same*/) mutable {
    when_unlocked([last = std::move(kept)] { last->on_dropped(); });
  };
  return {{end.get(), std::move(on_last_handle)}};
}

bool operator==(const RpcEndpointRef& a, const RpcEndpointRef& b) noexcept {
  if (!a || !b) return !a && !b;
  const auto& [x, y] = std::tie(*a.state_, *b.state_);
  if (x.targets || y.targets) return x.targets && y.targets && x.targets->all() == y.targets->all();
  return x.peer == y.peer && x.lane == y.lane && x.pin() == y.pin();
}

std::string to_string(const RpcEndpointRef& ref) {
  if (!ref) return "(no endpoint)";
  if (const auto& targets = RefState::of(ref)->targets) return targets->all().to_spark_url();
  if (!ref.address()) return "spark-client://" + percent_encode(ref.name());
  return RpcEndpointAddress(*ref.address(), ref.name()).to_spark_url();
}

std::ostream& operator<<(std::ostream& out, const RpcEndpointRef& ref) { return out << to_string(ref); }

}  // namespace rpcenv

std::size_t std::hash<rpcenv::RpcEndpointRef>::operator()(const rpcenv::RpcEndpointRef& ref) const noexcept {
  if (!ref) return 0;
  const rpcenv::detail::RefState& state = *ref.state_;
  auto where = static_cast<std::size_t>(state.peer);
  if (state.targets) {
    for (const auto& address : state.targets->all().addresses())
      where = 31 * where + std::hash<rpcenv::RpcAddress>()(address);
  }
  return std::hash<std::string>()(state.lane) ^ where;
}
