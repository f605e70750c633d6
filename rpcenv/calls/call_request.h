#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include <rpcenv/ask_options.h>

#include "rpcenv/calls/outgoing_call.h"

namespace rpcenv::detail {

class Envelope;

/// A call that is yet to start.
struct CallRequest {
  CallKind kind;
  RoutePtr route;
  BodyPtr body;
  std::uint64_t reply_type;  ///< 0 for any.
  AskOptions options;
  bool has_deadline = true;  ///< If not, whoever makes the call applies its timeout, with `Caller::time_out`.
  std::shared_ptr<Procedure> procedure = {};  ///< What carries the call out, in the place of the transport.
  Stream* opens = nullptr;                    ///< For a stream. The call's completion keeps it alive.
  std::shared_ptr<Envelope> envelope = {};    ///< `Caller::start` makes it, if the call needs one.
  std::optional<TimePoint> began = {};        ///< When its timeout began to run, if that is not now.
  bool is_accepted_work = false;              ///< See `RequestContext`. `Caller::start` sets it.
};

/// `kind` is a sleep or a tick, which lasts for the timeout of `length`.
CallRequest timer_request(CallKind kind, const AskOptions& length);
/// A wait with no deadline, for what `procedure` does at the end of `route`, if there is one.
CallRequest wait_request(std::shared_ptr<Procedure> procedure, RoutePtr route = nullptr);

/// A call that is no single message: a series of calls, or a wait for a stream. Any thread may call it, with no lock
/// held.
class Procedure {
 public:
  virtual ~Procedure() = default;

  /// It is to end with `Caller::decide` or as the transport's tickets do, and to see to its own deadline.
  virtual void start(Caller& caller, CallRequest request, CallId ticket) = 0;
  /// After `start`. It is to end as soon as it knows what has become of its work.
  virtual void give_up(CallId ticket, GiveUp cause) = 0;
};

}  // namespace rpcenv::detail
