#include "rpcenv/caller.h"

#include "rpcenv/env_core.h"
#include "rpcenv/handler_scope.h"
#include "rpcenv/hosted_endpoint.h"
#include "rpcenv/incoming_call.h"
#include "rpcenv/waiter.h"
#include "serialization/refusals.h"

namespace rpcenv::detail {
namespace {

constexpr std::string_view env_has_stopped = "this env has shut down";

Ran ran_at(Stage stage) { return stage == Stage::reply ? Ran::maybe : Ran::no; }

IncomingCall& call_answered_along(const Route& route) { return *static_cast<const ReplyRoute&>(route).call; }

}  // namespace

bool Caller::try_send(const RoutePtr& route, const BodyPtr& body) try {
  return peers_.send(route, {.body = body}, HandlerScope::take_flush());
} catch (const RpcError& error) {
  std::rethrow_exception(failure_of(CallKind::send, *route, error));
} catch (...) {
  rethrow_as_rpc_error("send");
}

CallId Caller::start(CallRequest request, CompletionPtr completion, Flush flush) try {
  const auto own_timeout = request.options.timeout();
  const Duration timeout =
      own_timeout.value_or(request.kind == CallKind::look_up ? *conf_.lookup_timeout : *conf_.ask_timeout);
  HostedEndpoint* owner = HandlerScope::endpoint();
  if (owner != nullptr && &owner->env() != &env_) owner->on_call_through(env_.shared_from_this());
  const bool is_owned =
      completion->place == Completion::Place::ambient || completion->place == Completion::Place::own_executor;
  const std::shared_ptr<Canceller> canceller = completion->canceller;
  const TimePoint began = now();
  OutgoingCall call{request.kind,
                    request.route,
                    request.reply_type,
                    std::move(completion),
                    owner != nullptr && is_owned ? owner->hold() : nullptr,
                    began,
                    timeout,
                    own_timeout.has_value()};
  if (timeout <= Duration::zero()) {
    mailroom_.fail(std::move(call), {ErrorCode::timeout, "its timeout is zero, so it was not sent"});
    return 0;
  }

  const TimePoint deadline = request.has_deadline ? after(began, timeout) : never;
  // The stop of the endpoint that was asked ends a reply, unless another's handler makes it.
  const bool is_reply = request.kind == CallKind::reply;
  const HostedEndpoint* ender = call.owner || !is_reply ? owner : &call_answered_along(*request.route).endpoint();
  const auto [id, needs_earlier_wake] = mailroom_.pending.add(std::move(call), deadline, ender ? ender->id() : 0);
  if (canceller) canceller->call = id;
  try {
    or_rpc_error("queue it",
                 [&] { is_reply ? hand_over_reply(request, id) : hand_over(request, id, deadline, flush); });
  } catch (const RpcError& error) {
    mailroom_.on_undelivered({}, {.body = {}, .call = id}, error);
  }
  if (auto cause = mailroom_.pending.on_queued(id)) end(id, *cause);
  if (needs_earlier_wake) alarm_.wake_at(deadline);
  return id;
} catch (...) {
  rethrow_as_rpc_error("start the call");
}

void Caller::hand_over(CallRequest& request, CallId id, TimePoint deadline, Flush flush) {
  const bool is_send = request.kind == CallKind::send;
  // Looked at once the call is pending, so that either this or the shutdown fails it.
  if (!is_send && mailroom_.is_stopping()) throw RpcError(ErrorCode::env_stopped, std::string(env_has_stopped));
  peers_.send(request.route,
              {.body = std::move(request.body),
               .kind = is_send ? Outgoing::Kind::waiting_send : Outgoing::Kind::ask,
               .wait_for_peer = request.options.waits_for_peer(),
               .call = id,
               .deadline = deadline},
              flush);
}

// As with any later answer to an ask, nothing happens to one that is not the first.
void Caller::hand_over_reply(CallRequest& request, CallId id) {
  if (!call_answered_along(*request.route).answer_when_room(std::move(request.body), id)) mailroom_.on_admitted(id);
}

BodyPtr Caller::await(CallRequest request) try {
  const CallKind kind = request.kind;
  const RoutePtr route = request.route;
  check_may_block(kind, *route);
  const auto waiter = std::make_shared<Waiter>();
  start(std::move(request), waiter->completion(), kind == CallKind::send ? HandlerScope::take_flush() : Flush::now);
  auto [error, reply] = waiter->wait(conf_.poll_time);
  if (reply) error = check_reply(kind, *route, *reply);
  if (error) std::rethrow_exception(error);
  return reply;
} catch (...) {
  rethrow_as_rpc_error("make the call");
}

void Caller::check_may_block(CallKind kind, const Route& route) const {
  const auto refuse = [&](std::string_view why) {
    std::rethrow_exception(failure_of(
        kind, route, {ErrorCode::would_deadlock, fmt::format("a blocking call would deadlock, since {}", why)}));
  };
  if (IoThreads::is_current()) refuse("it is made on an I/O thread");
  const MessageLoop* loop = MessageLoop::current();
  const HostedEndpoint* caller = HandlerScope::endpoint();
  EnvCore& home = caller == nullptr ? env_ : caller->env();  // The ref may be another env's.
  const auto target = loop == nullptr ? nullptr : home.mailroom().dispatcher.find(route.lane);
  if (!target) return;
  const bool is_own_inbox = caller != nullptr && &caller->inbox() == target.get() && target->is_serial();
  const bool is_only_thread = target->loop().get() == loop && loop->thread_count() == 1;
  if ((!is_own_inbox && !is_only_thread) || peers_.peer_of(route) != home.peers().self()) return;
  refuse(is_own_inbox
             ? "it is made by that endpoint, which handles one message at a time"
             : "it is made on the only thread of that endpoint's loop (spark.rpc.netty.dispatcher.numThreads)");
}

void Caller::fail_calls_of(const HostedEndpoint& endpoint) {
  const auto ends_with_it = [](const OutgoingCall& call) { return call.owner || call.kind == CallKind::reply; };
  for (const CallId id : mailroom_.pending.find_group(endpoint.id(), ends_with_it)) end(id, GiveUp::owner_stopped);
}

void Caller::fail_remote_asks() {
  const PeerId self = peers_.self().id;
  end_all([&](const OutgoingCall& call) { return call.awaits_reply() && call.route->peer != self; },
          GiveUp::env_stopped);
}

void Caller::fail_all() {
  end_all([](const OutgoingCall& /*any*/) { return true; }, GiveUp::env_stopped);
}

void Caller::fail_all_of(const HostedEndpoint& endpoint) {
  const auto any = [](const OutgoingCall& /*call*/) { return true; };
  for (const CallId id : mailroom_.pending.find_group(endpoint.id(), any)) end(id, GiveUp::env_stopped);
}

void Caller::fail_asks() {
  end_all([](const OutgoingCall& call) { return call.awaits_reply(); }, GiveUp::env_stopped);
}

void Caller::expire() {
  const auto [calls, next] = mailroom_.pending.due(now(), slice_size);
  for (const CallId id : calls) end(id, GiveUp::expired);
  alarm_.wake_at(next);
}

template <typename Predicate>
void Caller::end_all(Predicate matches, GiveUp cause) {
  for (const CallId id : mailroom_.pending.find_all(matches)) end(id, cause);
}

void Caller::end(CallId id, GiveUp cause) {
  auto call = mailroom_.pending.take_to_end(id, cause);
  if (!call) return;
  const PeerTable::Withdrawal reached = withdraw(*call, id, cause);
  // A send or reply that is no longer in line has got its place meanwhile.
  if (!call->awaits_reply() && reached.stage == Stage::reply) return mailroom_.succeed(*std::move(call));
  const Ran ran = ran_at(reached.stage);
  const RpcError why = [&]() -> RpcError {
    switch (cause) {
      case GiveUp::expired:
        return timed_out(*call, reached);
      case GiveUp::cancelled:
        return {ErrorCode::cancelled, "it was cancelled", ran};
      case GiveUp::owner_stopped:
        return {ErrorCode::cancelled, "the endpoint that made it has stopped", ran};
      default:
        return {ErrorCode::env_stopped, std::string(env_has_stopped), ran};
    }
  }();
  mailroom_.fail(*std::move(call), why);
}

PeerTable::Withdrawal Caller::withdraw(const OutgoingCall& call, CallId id, GiveUp cause) {
  if (call.kind != CallKind::reply) return peers_.withdraw(*call.route, id);
  const RpcError for_asker =
      cause == GiveUp::cancelled
          ? RpcError(ErrorCode::no_reply, "its handler gave up waiting for room for the reply", Ran::yes)
          : RpcError(ErrorCode::endpoint_stopped, "the endpoint stopped while the reply waited for room", Ran::yes);
  return {call_answered_along(*call.route).withdraw_answer(for_asker) ? Stage::outbox : Stage::reply, {}};
}

RpcError Caller::timed_out(const OutgoingCall& call, const PeerTable::Withdrawal& reached) const {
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
  const std::string_view setting = call.kind == CallKind::look_up ? "spark.rpc.lookupTimeout" : "spark.rpc.askTimeout";
  const std::string source =
      call.has_own_timeout ? fmt::format("the call's own timeout, in place of {}", setting) : std::string(setting);
  return {ErrorCode::timeout, fmt::format("timed out after {} ({}) {}", rpcenv::describe(call.timeout), source, where),
          ran_at(stage)};
}

}  // namespace rpcenv::detail
