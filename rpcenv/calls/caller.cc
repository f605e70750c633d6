#include "rpcenv/calls/caller.h"

#include <boost/container/static_vector.hpp>

#include "rpcenv/calls/envelope.h"
#include "rpcenv/calls/handler_scope.h"
#include "rpcenv/calls/ref_state.h"
#include "rpcenv/calls/waiter.h"
#include "serialization/frames/header_codec.h"
#include "transport/flow/stream.h"

namespace rpcenv::detail {
namespace {

const ReplyRoute& as_reply(const Route& route) { return static_cast<const ReplyRoute&>(route); }

// There is no thread of the env's to run the handler on.
void fail_in_child(CompletionPtr completion) {
  Completion& target = *completion;
  auto fail = [completion = std::move(completion)] {
    completion->invoke(std::make_exception_ptr(EnvState::inherited_error()), nullptr);
  };
  target.place == Completion::Place::own_executor ? target.post(std::move(fail)) : fail();
}

// A call that is made within another works for that request, whichever thread makes it.
bool is_accepted_work(const AskOptions& options) {
  const CallExtras* extras = CallExtras::of(options);
  return RequestContext::is_in_accepted_work() || (extras != nullptr && !extras->cancellations.empty());
}

// Why a call that would have until `deadline` must not start at `time`.
std::optional<RpcError> refusal_of(const CallRequest& request, Duration timeout, TimePoint time, TimePoint deadline) {
  if (const auto& envelope = request.envelope) {
    if (envelope->refusal()) return envelope->refusal();
    if (envelope->deadline() <= time)
      return RpcError(ErrorCode::timeout, "the call that it is made within has no time left, so it was not sent");
    if (envelope->is_cancelled()) return given_up(GiveUp::outer_cancelled, Ran::no);
  }
  if (is_timer(request.kind)) return std::nullopt;
  if (timeout <= Duration::zero()) return RpcError(ErrorCode::timeout, "its timeout is zero, so it was not sent");
  return deadline <= time ? std::optional(given_up(GiveUp::expired, Ran::no)) : std::nullopt;
}

}  // namespace

CompletionPtr continue_with(Continuation next) {
  class GoOn final : public Completion {
   public:
    explicit GoOn(Continuation given) : Completion(Place::at_once), next_(std::move(given)) {}

    void invoke(std::exception_ptr error, BodyPtr reply) override {
      when_unlocked(
          [next = std::move(next_), error = std::move(error), reply = std::move(reply)] { next(error, reply); });
    }

   private:
    Continuation next_;
  };
  return std::make_unique<GoOn>(std::move(next));
}

void Canceller::cancel() const {
  if (const auto alive = caller.lock()) alive->cancel(call);
}

Caller::Caller(const RpcConf& conf, const EnvState& state, Platform& platform, Transport& transport,
               const MessageLoops& loops, Warnings& warnings, FindInbox find_inbox)
    : conf_(conf),
      state_(state),
      platform_(platform),
      runtime_(*platform.runtime()),
      tracer_(platform.tracer()),
      peers_(transport.peers()),
      listener_(*transport.context().listener),
      warnings_(warnings),
      find_inbox_(std::move(find_inbox)),
      completions_(platform, loops, warnings),
      alarm_(transport.network().make_alarm([this] { expire(); })) {}

bool Caller::try_send(const std::shared_ptr<const RefState>& route, const BodyPtr& body,
                      const AskOptions& options) try {
  state_.check_not_inherited();
  if (state_.is_stopping() && refuses(CallKind::send, *route, is_accepted_work(options)))
    return peers_.refuse(*route, {.body = body, .headers = encode_headers(options.headers())});
  if (needs_envelope(options)) return try_send_in_envelope({CallKind::send, route, body, 0, options});
  return peers_.send(route, one_way(body, nullptr, options), HandlerScope::take_flush());
} catch (const RpcError& error) {
  std::rethrow_exception(failure_of(CallKind::send, *route, error));
}

Outgoing Caller::one_way(const BodyPtr& body, BodyPtr headers, const AskOptions& options) const {
  const bool has_deadline = options.timeout() || options.waits_for_peer();
  return {.body = body,
          .headers = std::move(headers),
          .wait_for_peer = options.waits_for_peer(),
          .deadline = has_deadline ? after(now(), options.timeout().value_or(*conf_.ask_timeout)) : never};
}

// Sends to other envs go on until the flush, but one to this env is new work.
bool Caller::refuses(CallKind kind, const Route& route, bool is_accepted) const {
  return !state_.admits(is_accepted) && (kind != CallKind::send || peers_.peer_of(route) == peers_.self());
}

bool Caller::needs_envelope(const AskOptions& options) const {
  return Envelope::is_needed(options, !conf_.interceptors.empty());
}

bool Caller::try_send_in_envelope(const CallRequest& request) {
  Envelope envelope(*this, request);
  try {
    if (envelope.refusal()) throw RpcError(*envelope.refusal());
    const bool is_taken = peers_.send(request.route, one_way(request.body, envelope.headers(), request.options),
                                      HandlerScope::take_flush());
    envelope.interception().end(is_taken ? std::nullopt
                                         : std::optional(RpcError(ErrorCode::overloaded, "the outbox is full")));
    return is_taken;
  } catch (const RpcError& error) {
    envelope.interception().end(error);
    throw;
  }
}

void Caller::start(CallRequest request, CompletionPtr completion) {
  if (state_.is_inherited()) return fail_in_child(std::move(completion));
  if (completion->place != Completion::Place::own_executor) completions_.check_can_complete();
  if (completion->canceller) completion->canceller->caller = self_;
  start(std::move(request), std::move(completion), HandlerScope::take_flush());
}

CallId Caller::start(CallRequest&& request, CompletionPtr completion, Flush flush) {
  state_.check_not_inherited();
  request.is_accepted_work = is_accepted_work(request.options);
  if (!needs_envelope(request.options)) return launch(request, std::move(completion), flush);
  const auto envelope = request.envelope =
      is_request(request.kind) ? std::make_shared<Envelope>(*this, request) : nullptr;
  const CallId id = launch(request, with_context(std::move(completion), envelope), flush);
  if (envelope) envelope->pass_cancellation_to(id);
  return id;
}

CallId Caller::start_step(CallRequest request, Continuation next) {
  const HandlerScope nobody(nullptr, true);
  return launch(request, continue_with(std::move(next)), Flush::posted);
}

CallId Caller::start_timer(Duration length, std::function<void()> ring) {
  CallRequest timer = timer_request(CallKind::sleep, length);
  timer.is_accepted_work = true;
  return start_step(std::move(timer),
                    [ring = std::move(ring)](const std::exception_ptr& error, const BodyPtr& /*none*/) {
                      if (!error) ring();
                    });
}

CallId Caller::launch(CallRequest& request, CompletionPtr completion, Flush flush) noexcept {
  CallOwner* const maker = HandlerScope::endpoint();
  if (maker != nullptr) maker->on_call_through(*this);
  const bool is_owned = maker != nullptr && (completion->place == Completion::Place::ambient ||
                                             completion->place == Completion::Place::own_executor);
  const std::shared_ptr<Canceller> canceller = completion->canceller;
  const TimePoint time = now();
  const TimePoint began = request.began.value_or(time);
  const Duration timeout = timeout_of(request);
  OutgoingCall call{request.kind,
                    request.options.timeout() ? TimeoutSource::options : TimeoutSource::setting,
                    false,
                    request.is_accepted_work,
                    request.route,
                    request.reply_type,
                    std::move(completion),
                    is_owned ? maker->delay_stop(request.is_accepted_work) : StopDelay(),
                    began,
                    timeout,
                    request.procedure,
                    request.opens};
  TimePoint deadline = request.has_deadline ? after(began, timeout) : never;
  if (const TimePoint inherited = request.envelope ? request.envelope->deadline() : never; inherited < deadline) {
    deadline = inherited;
    call.timeout = inherited - began;
    call.timeout_source = TimeoutSource::outer_call;
  }
  if (const auto refusal = refusal_of(request, timeout, time, deadline)) {
    fail(std::move(call), *refusal);
    return 0;
  }
  if (request.procedure) deadline = never;
  call.has_deadline = deadline != never;

  // The stop of the endpoint that was asked ends a reply, unless another's handler makes it.
  const CallOwner* const ender =
      is_owned || request.kind != CallKind::reply ? maker : &as_reply(*request.route).replier();
  const auto [id, needs_earlier_wake] =
      pending_.add(request.route->peer, std::move(call), deadline, ender == nullptr ? 0 : ender->id());
  if (canceller) canceller->call = id;
  try {
    hand_over(request, id, time, deadline, flush);
  } catch (const RpcError& error) {
    on_undelivered(id, error);
  }
  if (const auto cause = pending_.on_queued(id)) give_up(id, *cause);
  if (needs_earlier_wake) alarm_->wake_at(deadline);
  return id;
}

TimePoint Caller::time_limit(const CallRequest& request, TimePoint began) const {
  const CallExtras* extras = CallExtras::of(request.options);
  return std::min(after(began, timeout_of(request)), extras == nullptr ? never : extras->deadline);
}

Duration Caller::timeout_of(const CallRequest& request) const {
  if (const auto own = request.options.timeout()) return *own;
  const CallExtras* extras = CallExtras::of(request.options);
  if (extras != nullptr && extras->deadline != never) return Duration::max();
  return request.kind == CallKind::question ? *conf_.lookup_timeout : *conf_.ask_timeout;
}

void Caller::hand_over(CallRequest& request, CallId id, TimePoint time, TimePoint deadline, Flush flush) {
  if (request.procedure) {
    const auto procedure = std::move(request.procedure);
    request.began = request.began.value_or(time);
    return procedure->start(*this, std::move(request), id);
  }
  if (is_timer(request.kind)) {
    const bool is_outside = !request.is_accepted_work && HandlerScope::endpoint() == nullptr;
    if (timers_have_ended_ || (is_outside && state_.is_stopping())) throw given_up(GiveUp::env_stopped, Ran::no);
    return;
  }
  if (request.kind == CallKind::reply) {
    // As with any later answer to an ask, nothing happens to one that is not the first.
    if (!as_reply(*request.route).start(id)) on_admitted(id);
    return;
  }
  const bool is_send = request.kind == CallKind::send;
  // Looked at once the call is pending, so that either this or the shutdown fails it.
  if (refuses(request.kind, *request.route, request.is_accepted_work)) throw given_up(GiveUp::env_stopped, Ran::no);
  peers_.send(request.route,
              {.body = std::move(request.body),
               .headers = request.envelope ? request.envelope->headers() : nullptr,
               .kind = is_send ? Outgoing::Kind::waiting_send : Outgoing::Kind::ask,
               .wait_for_peer = request.options.waits_for_peer(),
               .opens_stream = request.opens != nullptr,
               .call = id,
               .deadline = deadline,
               .now = time},
              flush);
}

BodyPtr Caller::await(CallRequest request) {
  const CallKind kind = request.kind;
  const RoutePtr route = request.route;
  check_may_block(kind, *route);
  request.is_accepted_work = is_accepted_work(request.options);
  const auto envelope = request.envelope =
      is_request(kind) && needs_envelope(request.options) ? std::make_shared<Envelope>(*this, request) : nullptr;
  const auto link = kind == CallKind::send ? nullptr : route->remembered();
  const Duration ends_within = timeout_of(request);
  auto [error, reply] = [&] {
    RoleVisit visit(link ? link->role() : nullptr);
    const auto waiter = std::make_shared<Waiter>(runtime_, &visit);
    const CallId id =
        launch(request, waiter->completion(), kind == CallKind::send ? HandlerScope::take_flush() : Flush::now);
    if (envelope) envelope->pass_cancellation_to(id);
    return waiter->wait(conf_.poll_time, {[&] { return "the outcome of its " + describe(kind, *route); }, ends_within});
  }();
  if (reply) error = check_reply(kind, *route, *reply);
  if (envelope) envelope->interception().end(error_in(error), error ? nullptr : reply);
  if (error) std::rethrow_exception(error);
  return reply;
}

void Caller::check_may_block(CallKind kind, const Route& route) const {
  state_.check_not_inherited();
  const auto refuse = [&](std::string_view why) {
    std::rethrow_exception(failure_of(
        kind, route, {ErrorCode::would_deadlock, fmt::format("a blocking call would deadlock, since {}", why)}));
  };
  if (IoScope::is_entered()) refuse("it is made on an I/O thread");
  const MessageLoop* loop = MessageLoop::current();
  const CallOwner* maker = HandlerScope::endpoint();
  const Caller& home = maker == nullptr ? *this : maker->home();  // The ref may be another env's.
  if (loop == nullptr) return;
  if (const auto link = route.remembered(); link && link->peer() != home.peers_.self()) return;
  const auto target = home.find_inbox_(route.lane);
  if (!target) return;
  const bool is_own_inbox = maker != nullptr && &maker->inbox() == target.get() && target->is_serial();
  const bool is_only_thread = target->loop().get() == loop && loop->thread_count() == 1;
  if ((!is_own_inbox && !is_only_thread) || peers_.peer_of(route) != home.peers_.self()) return;
  refuse(is_own_inbox
             ? "it is made by that endpoint, which handles one message at a time"
             : "it is made on the only thread of that endpoint's loop (spark.rpc.netty.dispatcher.numThreads)");
}

void Caller::on_replies(const Peer& sender, std::span<Arrival> replies) {
  Completions::Batch batch(completions_);
  // Those who start calls need the table's lock too, so it is taken once for many replies.
  for (boost::container::static_vector<std::optional<OutgoingCall>, 64> calls; !replies.empty(); calls.clear()) {
    pending_.take_some(replies, calls);
    for (std::size_t i = 0; i < calls.size(); ++i) {
      calls[i] ? on_reply(sender, *std::move(calls[i]), std::move(replies[i].body), batch) : void(++late_replies_);
    }
    replies = replies.subspan(calls.size());
  }
}

void Caller::on_reply(const Peer& sender, OutgoingCall&& call, BodyPtr reply, Completions::Batch& batch) {
  if (tracer_ != nullptr) tracer_->on_reply(sender, call.route->lane, reply->size());
  if (call.owner) call.owner->before_reply_from(sender);
  if (const auto fault = fault_in(call, *reply)) return fail(std::move(call), *fault, batch);
  batch.complete(std::move(call), nullptr, std::move(reply));
}

void Caller::on_admitted(CallId call) {
  if (auto waiting = pending_.take(call)) succeed(*std::move(waiting));
}

bool Caller::on_undelivered(CallId call, const RpcError& why) {
  auto undecided = pending_.take(call);
  if (!undecided) return false;
  fail(*std::move(undecided), why);
  return true;
}

std::shared_ptr<Stream> Caller::stream_of(CallId call) {
  std::shared_ptr<Stream> stream;
  pending_.visit(call, [&](const OutgoingCall& found) {
    if (found.opens != nullptr && !found.procedure) stream = found.opens->shared_from_this();
  });
  return stream;
}

void Caller::decide(CallId ticket, std::exception_ptr error, BodyPtr reply) {
  if (auto call = pending_.take(ticket))
    Completions::Batch(completions_).complete(*std::move(call), std::move(error), std::move(reply));
}

void Caller::succeed(OutgoingCall call) {
  Completions::Batch(completions_).complete(std::move(call), nullptr, nullptr);
}

void Caller::fail(OutgoingCall call, const RpcError& why) {
  Completions::Batch batch(completions_);
  fail(std::move(call), why, batch);
}

void Caller::fail(OutgoingCall call, const RpcError& why, Completions::Batch& batch) {
  // A wait passes on the failure of another call, which has been counted and described.
  if (call.kind == CallKind::wait) return batch.complete(std::move(call), std::make_exception_ptr(why), nullptr);
  if (is_request(call.kind)) failures_.add(why.code());
  std::exception_ptr error = failure_of(call.kind, *call.route, why);
  if (tracer_ != nullptr && !is_timer(call.kind)) tracer_->on_note(RpcError::from(error).what());
  batch.complete(std::move(call), std::move(error), nullptr);
}

void Caller::cancel(CallId call) {
  if (!state_.is_inherited()) give_up(call, GiveUp::cancelled);
}

void Caller::fail_calls_of(const CallOwner& endpoint, Cancels which) {
  const auto ends_with_it = [which](const OutgoingCall& call) {
    return (call.owner || call.kind == CallKind::reply || call.kind == CallKind::stream) &&
           (which == Cancels::all || !call.is_accepted_work);
  };
  give_up(pending_.find_group(endpoint.id(), ends_with_it), GiveUp::owner_stopped);
}

void Caller::fail_background_calls() {
  const auto ends_at_once = [self = peers_.self().id](const OutgoingCall& call) {
    if (call.is_accepted_work) return false;
    return is_timer(call.kind) ? !call.owner : call.awaits_reply() && call.route->peer != self;
  };
  give_up(pending_.find_all(ends_at_once), GiveUp::env_stopped);
}

void Caller::fail_asks() { give_up(pending_.find_all(std::mem_fn(&OutgoingCall::awaits_reply)), GiveUp::env_stopped); }

void Caller::fail_timers() {
  timers_have_ended_ = true;
  give_up(pending_.find_all([](const OutgoingCall& call) { return is_timer(call.kind); }), GiveUp::env_stopped);
}

void Caller::fail_all() {
  give_up(pending_.find_all([](const OutgoingCall& /*any*/) { return true; }), GiveUp::env_stopped);
}

void Caller::fail_all_of(const CallOwner& endpoint) {
  give_up(pending_.find_group(endpoint.id(), [](const OutgoingCall& /*any*/) { return true; }), GiveUp::env_stopped);
}

std::size_t Caller::break_futures(const std::exception_ptr& why) {
  const auto futures =
      pending_.find_all([](const OutgoingCall& call) { return call.completion->place == Completion::Place::internal; });
  for (const CallId id : futures) {
    if (const auto call = pending_.take(id)) call->completion->invoke(why, nullptr);
  }
  return futures.size();
}

void Caller::expire() {
  const auto [calls, next] = pending_.due(now(), slice_size);
  give_up(calls, GiveUp::expired);
  alarm_->wake_at(next);
}

void Caller::give_up(const std::vector<CallId>& calls, GiveUp cause) {
  for (const CallId id : calls) give_up(id, cause);
}

void Caller::give_up(CallId id, GiveUp cause) {
  std::shared_ptr<Procedure> procedure;
  auto call = pending_.take_to_end(id, cause,
                                   [&](const OutgoingCall& found) { return (procedure = found.procedure) != nullptr; });
  if (procedure) return procedure->give_up(id, cause);
  if (!call) return;
  if (is_timer(call->kind) && cause == GiveUp::expired) return succeed(*std::move(call));
  const PeerTable::Withdrawal reached = withdraw(*call, id, cause);
  // A send or reply that is no longer in line has been queued meanwhile.
  if (!call->awaits_reply() && reached.stage == Stage::reply) return succeed(*std::move(call));
  const RpcError why = given_up(*call, cause, reached);
  fail(*std::move(call), why);
}

PeerTable::Withdrawal Caller::withdraw(const OutgoingCall& call, CallId id, GiveUp cause) {
  if (is_timer(call.kind)) return {Stage::outbox, {}};
  if (call.kind != CallKind::reply) return peers_.withdraw(*call.route, id);
  // A stop has no time to wait for room, but the reply is in memory already and need not be lost.
  std::optional<RpcError> for_asker;
  if (cause == GiveUp::cancelled)
    for_asker.emplace(ErrorCode::no_reply, "its handler gave up waiting for room for the reply", Ran::yes);
  return {as_reply(*call.route).withdraw(for_asker) && for_asker ? Stage::outbox : Stage::reply, {}};
}

}  // namespace rpcenv::detail
