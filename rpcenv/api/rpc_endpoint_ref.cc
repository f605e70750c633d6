#include <ostream>

#include <rpcenv/rpc_endpoint_ref.h>

#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/fail_over.h"
#include "rpcenv/calls/ref_state.h"
#include "rpcenv/streams/asker_end.h"
#include "serialization/base/text.h"

namespace rpcenv {

using detail::CallKind;
using detail::RefState;

namespace {

const BodyPtr& body_of(const AnyMessage& message) {
  if (!message) throw RpcError(ErrorCode::invalid_argument, "an empty Message cannot be sent");
  return message.body();
}

struct CancelAtEnd {
  explicit CancelAtEnd(std::shared_ptr<detail::AskerEnd> kept) : stream(std::move(kept)) {}
  CancelAtEnd(const CancelAtEnd&) = delete;
  CancelAtEnd& operator=(const CancelAtEnd&) = delete;
  ~CancelAtEnd() {
    when_unlocked([last = std::move(stream)] { last->on_dropped(); });
  }

  std::shared_ptr<detail::AskerEnd> stream;
};

}  // namespace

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
  if (!state.targets) return state.caller->try_send(state_, body_of(message), options);
  return state.caller->try_send(detail::target_for_send(state), body_of(message), options);
}

void RpcEndpointRef::send_sync(const AnyMessage& message, const AskOptions& options) const {
  RefState::of(*this)->caller->await(request_through(state_, CallKind::send, body_of(message), 0, options));
}

void RpcEndpointRef::start_send(const AnyMessage& message, const AskOptions& options,
                                detail::CompletionPtr completion) const {
  RefState::of(*this)->caller->start(request_through(state_, CallKind::send, body_of(message), 0, options),
                                     std::move(completion));
}

void RpcEndpointRef::start_ask(const AnyMessage& request, std::uint64_t reply_type, const AskOptions& options,
                               detail::CompletionPtr completion) const {
  RefState::of(*this)->caller->start(request_through(state_, CallKind::ask, body_of(request), reply_type, options),
                                     std::move(completion));
}

BodyPtr RpcEndpointRef::await_reply(const AnyMessage& request, std::uint64_t reply_type,
                                    const AskOptions& options) const {
  return RefState::of(*this)->caller->await(
      request_through(state_, CallKind::ask, body_of(request), reply_type, options));
}

std::pair<detail::StreamAccess, std::shared_ptr<const void>> RpcEndpointRef::start_stream(
    const AnyMessage& request, std::uint64_t output_type, std::uint64_t reply_type, const AskOptions& options) const {
  const auto& caller = RefState::of(*this)->caller;
  detail::CallRequest opening = request_through(state_, CallKind::stream, body_of(request), reply_type, options);
  opening.has_deadline = options.timeout().has_value();
  const TimePoint limit = opening.has_deadline ? never : caller->time_limit(opening, caller->now());
  const auto end = std::make_shared<detail::AskerEnd>(caller, opening.route, output_type);
  auto cancel_at_end = std::make_shared<const CancelAtEnd>(end);
  end->open(std::move(opening));
  end->limit_opening(limit);
  return {{end}, std::move(cancel_at_end)};
}

bool operator==(const RpcEndpointRef& a, const RpcEndpointRef& b) noexcept {
  if (!a || !b) return !a && !b;
  const auto& [x, y] = std::tie(*a.state_, *b.state_);
  if (x.targets || y.targets) return x.targets && y.targets && x.targets->all() == y.targets->all();
  return x.peer == y.peer && x.lane == y.lane;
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
