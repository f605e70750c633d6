#pragma once

#include <optional>
#include <string_view>

#include "rpcenv/calls/interception.h"
#include "rpcenv/calls/request_context.h"
#include "transport/context.h"

namespace rpcenv::detail {

/// What surrounds the message of one incoming request: its headers, its trace and its interception. Most requests have
/// none of that, and no reception.
struct Reception {
  /// Runs the interceptors, so on the endpoint's thread. Throws if the headers cannot be read.
  Reception(Caller& caller, const Arrival& request, std::string_view handler, Duration queue_time);

  Interception interception;
  std::optional<RpcError> refusal;
  Headers headers;
  Trace trace;
};

}  // namespace rpcenv::detail
