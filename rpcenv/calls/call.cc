#include "rpcenv/calls/call.h"

#include <algorithm>
#include <mutex>
#include <stop_token>
#include <utility>

#include "rpcenv/calls/caller.h"
#include "serialization/base/text.h"
#include "serialization/frames/failure.h"
#include "serialization/frames/header_codec.h"

namespace rpcenv::detail {
namespace {

using Kind = Request::Kind;

// A failure is read on the I/O thread, so it must be small.
constexpr std::size_t max_failure_size = 2 * max_failure_text;

RpcError read_failure(const Body& reply) try {
  if (reply.size() > max_failure_size) return {ErrorCode::bad_message, "its failure is too long to read", Ran::maybe};
  return decode_failure(reply);
} catch (...) {
  return {ErrorCode::bad_message,
          fmt::format("its failure cannot be read: {}", RpcError::from(std::current_exception()).what()), Ran::maybe};
}

// A call that is made within another works for that request, whichever thread makes it.
bool is_within_a_call(const AskOptions& options) {
  const CallContext* given = CallContext::of(options);
  return given != nullptr && !given->outer_calls.empty();
}

// During a shutdown, sends to other envs go on until the flush. One to this env would be new work.
bool is_refused_at_shutdown(const RefState& ref, Kind kind, bool is_accepted_work) {
  const Caller& caller = *ref.caller;
  return !caller.state().admits(is_accepted_work) &&
         (kind != Kind::send || caller.peers().peer_of(ref) == caller.peers().self());
}

bool needs_context(const RefState& ref, const AskOptions& options, bool has_trace) {
  return has_trace || CallContext::of(options) != nullptr || ref.pin() != 0 || !ref.caller->conf().interceptors.empty();
}

// Gives `request` its context, and runs the interceptors. Throws their refusal.
void add_context(Request& request, const Trace& trace) {
  Caller& caller = *request.ref->caller;
  const CallContext* given = CallContext::of(request.options);
  request.context = std::make_shared<CallContext>(given != nullptr ? *given : CallContext());
  if (!request.context->trace) request.context->trace = trace;
  InterceptedCall call;
  if (!caller.conf().interceptors.empty()) {
    if (request.kind == Kind::send) call.kind = InterceptedCall::Kind::send;
    if (request.kind == Kind::stream) call.kind = InterceptedCall::Kind::stream;
    call.endpoint = request.ref->lane;
    call.message = AnyMessage(request.body);
    call.sender = caller.peers().self();
    call.address = request.ref->address;
  }
  request.context->begin_outgoing(caller, std::move(call), request.ref->pin());
}

}  // namespace

std::string describe_env(const Route& route) {
  if (route.address) return "at " + route.address->host_port();
  return fmt::format("in {}env {}", route.is_on_foreign_loopback ? "" : "client-mode ", to_string(route.peer));
}

std::string describe(const Route& route) { return quote(route.lane) + ' ' + describe_env(route); }

std::string Request::describe() const {
  if (kind == Kind::verifier) return "asking the env " + describe_env(*ref);
  return (kind == Kind::ask ? "ask to " : kind == Kind::send ? "send to " : "stream to ") + detail::describe(*ref);
}

std::optional<RpcError> check_reply(const Body& reply) try {
  reply.check();
  return std::nullopt;
} catch (const RpcError& error) {
  return RpcError(error.code(), fmt::format("its reply cannot be read: {}", error.what()), Ran::yes);
}

bool try_send(const std::shared_ptr<const RefState>& ref, const BodyPtr& body, const AskOptions& options) try {
  Caller& caller = *ref->caller;
  caller.state().check_not_inherited();
  if (caller.state().is_stopping() &&
      is_refused_at_shutdown(*ref, Kind::send, ContextScope::current().is_accepted_work || is_within_a_call(options)))
    return caller.peers().refuse(*ref, {.body = body, .headers = encode_headers(options.headers())});
  const auto send = [&](BodyPtr headers) {
    const bool has_deadline = options.timeout() || options.waits_for_peer();
    const TimePoint deadline =
        has_deadline ? after(caller.now(), options.timeout().value_or(*caller.conf().ask_timeout)) : never;
    return caller.peers().send(
        ref,
        {.body = body, .headers = std::move(headers), .wait_for_peer = options.waits_for_peer(), .deadline = deadline},
        HandlerScope::take_flush());
  };
  if (!needs_context(*ref, options, ContextScope::has_trace())) return send(nullptr);
  Request request{Kind::send, ref, body, 0, options};
  try {
    add_context(request, ContextScope::current().trace);
    const bool is_taken = send(request.context->encoded_headers);
    request.context->end(is_taken ? std::nullopt
                                  : std::optional(RpcError(ErrorCode::overloaded, "the outbox is full")));
    return is_taken;
  } catch (const RpcError& error) {
    request.context->end(error);
    throw;
  }
} catch (const RpcError& error) {
  throw error.within("send to " + describe(*ref));
}

Call::Call(Request&& request) : Operation(*request.ref->caller, request.ref.get()), request_(std::move(request)) {
  expects_bytes_ = request_.kind != Kind::send;
  has_long_timeout_ = !request_.options.timeout() && CallContext::of(request_.options) == nullptr && !request_.began &&
                      timeout() >= std::chrono::minutes(1);
  if (request_.kind == Kind::stream && !request_.began) stopped_by_ = HandlerScope::endpoint();
}

Duration Call::timeout() const {
  if (const auto own = request_.options.timeout()) return *own;
  const CallContext* given = CallContext::of(request_.options);
  if (given != nullptr && given->deadline != never) return Duration::max();
  return request_.kind == Kind::verifier ? *caller().conf().lookup_timeout : *caller().conf().ask_timeout;
}

TimePoint Call::time_limit() const {
  return std::min(after(*request_.began, timeout()), request_.context ? request_.context->deadline : never);
}

// The deadline that the handler is given.
TimePoint Call::deadline() const {
  if (request_.timeout_bounds == Request::Timeout::whole_call) return time_limit();
  return request_.context ? request_.context->deadline : never;
}

TimePoint Call::prepare() {
  if (!request_.began) request_.began = started();
  if (is_within_a_call(request_.options)) context_.is_accepted_work = true;
  owns_context_ = !request_.context && needs_context(*request_.ref, request_.options, context_.trace != nullptr);
  if (owns_context_) add_context(request_, context_.trace);
  if (const CallContext* context = request_.context.get()) {
    if (context->deadline <= started())
      throw RpcError(ErrorCode::timeout, "the call that it is made within has no time left, so it was not sent");
    if (std::ranges::any_of(context->outer_calls, &std::stop_token::stop_requested))
      throw error_for(Abort::outer_cancelled, Ran::no);
  }
  if (timeout() <= Duration::zero()) throw RpcError(ErrorCode::timeout, "its timeout is zero, so it was not sent");
  const TimePoint limit = request_.timeout_bounds == Request::Timeout::nothing ? deadline() : time_limit();
  if (limit <= started()) throw error_for(Abort::timeout, Ran::no);
  return limit;
}

void Call::begin(Flush flush) {
  if (owns_context_) {
    for (const std::stop_token& outer : request_.context->outer_calls) {
      outer_calls_.emplace_front(outer, [weak = weak_from_this()] {
        if (const auto call = weak.lock()) call->abort(Abort::outer_cancelled);
      });
    }
  }
  send(flush);
}

void Call::send(Flush flush) {
  // The call is pending by now, so either this check or the shutdown fails it.
  if (is_refused_at_shutdown(*request_.ref, request_.kind, context_.is_accepted_work))
    throw error_for(Abort::env_stopped, Ran::no);
  caller().peers().send(request_.ref,
                        {.body = std::move(request_.body),
                         .headers = request_.context ? request_.context->encoded_headers : nullptr,
                         .kind = request_.kind == Kind::send ? Outgoing::Kind::waiting_send : Outgoing::Kind::ask,
                         .wait_for_peer = request_.options.waits_for_peer(),
                         .opens_stream = request_.kind == Kind::stream,
                         .call = id(),
                         .deadline = deadline(),
                         .now = started()},
                        flush);
}

std::shared_ptr<Stream> Call::on_accepted() {
  if (request_.timeout_bounds == Request::Timeout::until_accepted) caller().set_deadline(*this, deadline());
  return request_.stream.lock();
}

void Call::on_reply(const Peer& sender, BodyPtr body, OperationPtr self, Completions::Batch& batch) {
  if (Tracer* tracer = caller().warnings().tracer()) tracer->on_reply(sender, request_.ref->lane, body->size());
  if (owner() != nullptr) owner()->before_reply_from(sender);
  if (is_failure(*body)) return deliver(explain(read_failure(*body)), std::move(self), batch);
  if (request_.reply_type != 0 && body->type() != request_.reply_type) {
    const std::string text =
        fmt::format("its reply has type @0x{}, not @0x{}", hexadecimal(body->type()), hexadecimal(request_.reply_type));
    return deliver(explain({ErrorCode::bad_message, text, Ran::yes}), std::move(self), batch);
  }
  reply = std::move(body);
  deliver(nullptr, std::move(self), batch);
}

bool Call::is_aborted_at(ShutdownStep step) const {
  const bool is_background = !context_.is_accepted_work && request_.ref->peer != caller().peers().self().id;
  return awaits_reply() && (step > ShutdownStep::begun || is_background);
}

void Call::on_abort(Abort cause) {
  if (!claim()) return;
  const PeerTable::Withdrawal reached = caller().peers().withdraw(*request_.ref, id());
  const bool has_left = reached.stage == Stage::reply;
  if (has_left && request_.kind == Kind::send) return deliver(nullptr);  // It has been queued meanwhile.
  deliver(explain(cause == Abort::timeout ? timed_out(reached) : error_for(cause, has_left ? Ran::maybe : Ran::no)));
}

RpcError Call::timed_out(const PeerTable::Withdrawal& reached) const {
  const auto& [stage, detail] = reached;
  std::string where = stage == Stage::resolve   ? "while trying to resolve the host"
                      : stage == Stage::connect ? "while trying to connect"
                                                : "in the handshake";
  if (!detail.empty()) where += "; the last try: " + detail;
  if (stage == Stage::outbox) where = fmt::format("in the outbox, as {} has not taken what was sent before it", detail);
  if (stage == Stage::reply) where = "waiting for the reply" + (detail.empty() ? "" : " from " + detail);

  std::string source = request_.kind == Kind::verifier ? "spark.rpc.lookupTimeout" : "spark.rpc.askTimeout";
  if (request_.options.timeout()) source = "the call's own timeout, in place of " + source;
  const bool is_inherited = time_limit() < after(*request_.began, timeout());
  if (is_inherited) source = "what was left to the call that it is made within";
  const std::string length = rpcenv::describe(is_inherited ? time_limit() - *request_.began : timeout());
  return {ErrorCode::timeout, fmt::format("timed out after {} ({}) {}", length, source, where),
          stage == Stage::reply ? Ran::maybe : Ran::no};
}

std::exception_ptr Call::explain(const RpcError& why) {
  caller().failed_calls.add(why.code());
  const RpcError error = why.within(describe());
  if (Tracer* tracer = caller().warnings().tracer()) tracer->on_note(error.what());
  return std::make_exception_ptr(error);
}

void Call::finish(std::exception_ptr& error, bool is_quick) {
  if (const auto fault = reply && !is_quick ? check_reply(*reply) : std::nullopt)
    error = std::make_exception_ptr(fault->within(describe()));
  if (owns_context_) request_.context->end(error_in(error), error ? nullptr : reply);
}

void CompositeCall::start_step(const OperationPtr& step, Continuation next) {
  auto locked = [this, self = shared_from_this(), next = std::move(next)](const std::exception_ptr& error,
                                                                          BodyPtr result) {
    try {
      const std::lock_guard lock(mutex_);
      next(error, std::move(result));
    } catch (...) {
      end(std::current_exception());
    }
  };
  steps_.add(step).start(continue_with(std::move(locked)), Flush::posted, &context_);
}

void CompositeCall::end(std::exception_ptr error, BodyPtr result) {
  complete(std::move(error), std::move(result));
  steps_.abort(Abort::cancelled);
}

}  // namespace rpcenv::detail
