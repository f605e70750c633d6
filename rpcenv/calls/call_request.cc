#include "rpcenv/calls/call_request.h"

namespace rpcenv::detail {
namespace {

RoutePtr nowhere() {
  static const Route& route = *new Route({}, {}, {});  // Never destroyed, since an env may outlast `main`.
  return {RoutePtr(), &route};
}

}  // namespace

CallRequest timer_request(CallKind kind, const AskOptions& length) { return {kind, nowhere(), nullptr, 0, length}; }

CallRequest wait_request(std::shared_ptr<Procedure> procedure, RoutePtr route) {
  return {CallKind::wait,      route ? std::move(route) : nowhere(), nullptr, 0, Duration::max(), true,
          std::move(procedure)};
}

}  // namespace rpcenv::detail
