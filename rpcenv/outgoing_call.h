#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include <rpcenv/detail/completion.h>

#include "transport/route.h"

namespace rpcenv::detail {

class IncomingCall;
class HostedEndpoint;

/// A look-up stands for every question to an env itself: it has its own timeout, and errors name no endpoint.
enum class CallKind : std::uint8_t { ask, send, look_up, reply };

/// An ask, or a send or reply that waits for room, at the end that made it.
struct OutgoingCall {
  bool awaits_reply() const { return kind == CallKind::ask || kind == CallKind::look_up; }

  CallKind kind;
  RoutePtr route;            ///< For a reply, a `ReplyRoute`.
  std::uint64_t reply_type;  ///< 0 for any.
  CompletionPtr completion;
  /// The endpoint whose handler made the call, if its stop is to end the call. Its `on_stop` waits for this pointer.
  std::shared_ptr<HostedEndpoint> owner;
  TimePoint began;
  Duration timeout;
  bool has_own_timeout;
};

/// The way of a reply: back to whoever made `call`.
struct ReplyRoute : Route {
  ReplyRoute(std::shared_ptr<IncomingCall> answered, const Peer& asker)
      : Route({}, asker.id, asker.address()), call(std::move(answered)) {}

  const std::shared_ptr<IncomingCall> call;
};

/// Such as "'scheduler' at 10.0.0.7:7077".
std::string describe(const Route& route);
/// `error` as the outcome of a call along `route`.
std::exception_ptr failure_of(CallKind kind, const Route& route, const RpcError& error);
/// Null if the bytes of `reply` are sound. It takes as long as the reply is large, so not for an I/O thread.
std::exception_ptr check_reply(CallKind kind, const Route& route, const Body& reply);

}  // namespace rpcenv::detail
