#include "rpcenv/outgoing_call.h"

#include "serialization/text.h"

namespace rpcenv::detail {
namespace {

std::string describe_env(const Route& route) {
  return route.address ? fmt::format("at {}", route.address->host_port())
                       : fmt::format("in client-mode env {}", to_string(route.peer));
}

}  // namespace

std::string describe(const Route& route) { return fmt::format("{} {}", quote(route.lane), describe_env(route)); }

std::exception_ptr failure_of(CallKind kind, const Route& route, const RpcError& error) {
  if (kind == CallKind::reply)
    return std::make_exception_ptr(error.within("reply to the asker " + describe_env(route)));
  if (kind == CallKind::look_up) return std::make_exception_ptr(error.within("asking the env " + describe_env(route)));
  return std::make_exception_ptr(error.within((kind == CallKind::ask ? "ask to " : "send to ") + describe(route)));
}

std::exception_ptr check_reply(CallKind kind, const Route& route, const Body& reply) {
  try {
    reply.check();
    return nullptr;
  } catch (const RpcError& error) {
    return failure_of(kind, route, {error.code(), fmt::format("its reply cannot be read: {}", error.what()), Ran::yes});
  }
}

}  // namespace rpcenv::detail
