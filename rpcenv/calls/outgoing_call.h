#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <rpcenv/detail/completion.h>

#include "rpcenv/calls/call_owner.h"
#include "rpcenv/calls/pending_calls.h"
#include "transport/peers/peer_table.h"

namespace rpcenv::detail {

class Procedure;

/// A question, such as a look-up or a ping, is for an env's verifier: it has its own timeout, and errors name no
/// endpoint. A sleep is a call that succeeds at its deadline, and a tick is the sleep between two runs of a periodic
/// task. A wait is for a procedure that has no message of its own, such as a stream's read.
enum class CallKind : std::uint8_t { ask, send, question, stream, reply, sleep, tick, wait };

/// Whether a message goes to an endpoint, with headers and before the eyes of the interceptors.
constexpr bool is_request(CallKind kind) { return kind <= CallKind::stream; }

constexpr bool is_timer(CallKind kind) { return kind == CallKind::sleep || kind == CallKind::tick; }

/// Where a call's timeout comes from.
enum class TimeoutSource : std::uint8_t { setting, options, outer_call };

/// An ask, a send or reply that waits for room, a sleep or a procedure, at the end that made it.
struct OutgoingCall {
  /// From the transport.
  bool awaits_reply() const { return is_request(kind) && kind != CallKind::send && !procedure; }

  CallKind kind;
  TimeoutSource timeout_source;
  bool has_deadline;
  bool is_accepted_work;
  RoutePtr route;            ///< For a reply, a `ReplyRoute`.
  std::uint64_t reply_type;  ///< 0 for any.
  CompletionPtr completion;
  /// The endpoint whose handler made the call, if its stop is to end the call.
  StopDelay owner;
  TimePoint began;
  Duration timeout;
  std::shared_ptr<Procedure> procedure;
  Stream* opens;
};

/// The route of a reply that waits for room, back to the env that asked.
class ReplyRoute : public Route {
 public:
  explicit ReplyRoute(const Peer& asker) : Route({}, asker.id, asker.address()) {}
  virtual ~ReplyRoute() = default;

  /// The endpoint that was asked.
  virtual const CallOwner& replier() const = 0;
  /// Starts the wait, whose end the transport reports under `ticket`. False if the ask has its answer already.
  virtual bool start(CallId ticket) const = 0;
  /// Gives the asker `error` in place of the reply or, with no error, the reply at once. False if that no longer waits.
  virtual bool withdraw(const std::optional<RpcError>& error) const = 0;
};

/// Such as "'scheduler' at 10.0.0.7:7077".
std::string describe(const Route& route);
/// Such as "ask to 'scheduler' at 10.0.0.7:7077".
std::string describe(CallKind kind, const Route& route);
/// `error` as the outcome of a call along `route`.
std::exception_ptr failure_of(CallKind kind, const Route& route, const RpcError& error);
/// The error of a call that was given up when it had `reached` so far.
RpcError given_up(const OutgoingCall& call, GiveUp cause, const PeerTable::Withdrawal& reached);
/// The same where nothing more is known.
RpcError given_up(GiveUp cause, Ran ran);
/// The error that `reply` stands for, if it is a failure or has the wrong type. It is quick.
std::optional<RpcError> fault_in(const OutgoingCall& call, const Body& reply);
/// Null if the bytes of `reply` are sound. It takes as long as the reply is large, so not for an I/O thread.
std::exception_ptr check_reply(CallKind kind, const Route& route, const Body& reply);

}  // namespace rpcenv::detail
