#pragma once

#include <rpcenv/stats.h>

#include "transport/context.h"

namespace rpcenv::detail {

class Caller;
class DeadLetters;
class DisconnectLog;
class EndpointTable;

/// The parts of an env that keep figures.
struct StatsSources {
  const Caller& caller;
  const EndpointTable& endpoints;
  const DeadLetters& dead_letters;
  const DisconnectLog& disconnects;
  const TransportContext& transport;
  const TimePoint started = transport.now();
};

/// Gathers those figures. It waits for no handler, so any thread may call it.
EnvStats take_snapshot(const StatsSources& env);

}  // namespace rpcenv::detail
