#include "rpcenv/calls/outgoing_call.h"

#include "serialization/base/text.h"
#include "serialization/frames/failure.h"

namespace rpcenv::detail {
namespace {

std::string describe_env(const Route& route) {
  return route.address
             ? fmt::format("at {}", route.address->host_port())
             : fmt::format("in {}env {}", route.is_on_foreign_loopback ? "" : "client-mode ", to_string(route.peer));
}

// A failure is read on the I/O thread, so it must be small.
constexpr std::size_t max_failure_size = 2 * max_failure_text;

RpcError read_failure(const Body& reply) try {
  if (reply.size() > max_failure_size) return {ErrorCode::bad_message, "its failure is too long to read", Ran::maybe};
  return decode_failure(reply);
} catch (...) {
  return {ErrorCode::bad_message,
          fmt::format("its failure cannot be read: {}", RpcError::from(std::current_exception()).what()), Ran::maybe};
}

Ran ran_at(Stage stage) { return stage == Stage::reply ? Ran::maybe : Ran::no; }

RpcError timed_out(const OutgoingCall& call, const PeerTable::Withdrawal& reached) {
  const Stage stage = reached.stage;
  const std::string& detail = reached.detail;
  const std::string last_dial = detail.empty() ? "" : fmt::format("; the last try: {}", detail);
  const std::string where = [&] {
    switch (stage) {
      case Stage::resolve:
        return fmt::format("while trying to resolve the host{}", last_dial);
      case Stage::connect:
        return fmt::format("while trying to connect{}", last_dial);
      case Stage::handshake:
        return fmt::format("in the handshake{}", last_dial);
      case Stage::outbox:
        return fmt::format("in the outbox, as {} has not taken what was sent before it", detail);
      default:
        return fmt::format("waiting for the reply{}{}", detail.empty() ? "" : " from ", detail);
    }
  }();
  const std::string_view setting = call.kind == CallKind::question ? "spark.rpc.lookupTimeout" : "spark.rpc.askTimeout";
  std::string source(setting);
  if (call.timeout_source == TimeoutSource::options)
    source = fmt::format("the call's own timeout, in place of {}", setting);
  if (call.timeout_source == TimeoutSource::outer_call) source = "what was left to the call that it is made within";
  return {ErrorCode::timeout, fmt::format("timed out after {} ({}) {}", rpcenv::describe(call.timeout), source, where),
          ran_at(stage)};
}

}  // namespace

std::string describe(const Route& route) { return fmt::format("{} {}", quote(route.lane), describe_env(route)); }

std::string describe(CallKind kind, const Route& route) {
  if (is_timer(kind)) return "sleep";
  if (kind == CallKind::reply) return "reply to the asker " + describe_env(route);
  if (kind == CallKind::question) return "asking the env " + describe_env(route);
  if (kind == CallKind::stream) return "stream to " + describe(route);
  if (kind == CallKind::wait) return route.lane.empty() ? "wait for items or replies" : "wait for " + describe(route);
  return (kind == CallKind::ask ? "ask to " : "send to ") + describe(route);
}

std::exception_ptr failure_of(CallKind kind, const Route& route, const RpcError& error) {
  return std::make_exception_ptr(error.within(describe(kind, route)));
}

RpcError given_up(const OutgoingCall& call, GiveUp cause, const PeerTable::Withdrawal& reached) {
  return cause == GiveUp::expired ? timed_out(call, reached) : given_up(cause, ran_at(reached.stage));
}

RpcError given_up(GiveUp cause, Ran ran) {
  switch (cause) {
    case GiveUp::expired:
      return {ErrorCode::timeout, "its time ran out", ran};
    case GiveUp::outer_cancelled:
      return {ErrorCode::cancelled, "the call that it is made within was cancelled", ran};
    case GiveUp::cancelled:
      return {ErrorCode::cancelled, "it was cancelled", ran};
    case GiveUp::owner_stopped:
      return {ErrorCode::cancelled, "the endpoint that made it has stopped", ran};
    default:
      return {ErrorCode::env_stopped, "this env has shut down", ran};
  }
}

std::optional<RpcError> fault_in(const OutgoingCall& call, const Body& reply) {
  if (is_failure(reply)) return read_failure(reply);
  if (call.reply_type == 0 || reply.type() == call.reply_type) return std::nullopt;
  return RpcError(
      ErrorCode::bad_message,
      fmt::format("its reply has type @0x{}, not @0x{}", hexadecimal(reply.type()), hexadecimal(call.reply_type)),
      Ran::yes);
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
