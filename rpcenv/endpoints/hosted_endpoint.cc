#include "rpcenv/endpoints/hosted_endpoint.h"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/error.hpp>
#include <boost/core/demangle.hpp>

#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/verifier_requests.h"
#include "rpcenv/endpoints/dead_letters.h"
#include "rpcenv/endpoints/endpoint_table.h"
#include "rpcenv/endpoints/incoming_call.h"
#include "rpcenv/streams/handler_end.h"
#include "serialization/base/freed_memory.h"
#include "serialization/frames/header_codec.h"
#include "transport/flow/budget.h"

namespace rpcenv::detail {
namespace {

RpcError handler_threw(const std::exception_ptr& thrown) {
  const RpcError cause = RpcError::from(thrown);
  return {ErrorCode::handler_failed, cause.what(), Ran::yes, 0, cause.is_transient()};
}

bool is_cancellation(const std::exception_ptr& thrown) try {
  std::rethrow_exception(thrown);
} catch (const boost::system::system_error& error) {
  return error.code() == boost::asio::error::operation_aborted;
} catch (const RpcError& error) {
  return error.code() == ErrorCode::cancelled || error.code() == ErrorCode::env_stopped;
} catch (...) {
  return false;
}

HandlerKind kind_of(const Arrival& request) {
  if (request.opens_stream) return HandlerKind::stream;
  return request.call == 0 ? HandlerKind::one_way : HandlerKind::ask;
}

InterceptedCall describe_request(const Arrival& request, const Handler* handler, Headers headers) {
  using Kind = InterceptedCall::Kind;
  InterceptedCall call;
  call.kind = request.opens_stream ? Kind::stream : request.call == 0 ? Kind::send : Kind::ask;
  call.endpoint = request.credit.lane();
  if (handler != nullptr) call.handler = handler->meter->info().name;
  call.message = AnyMessage(request.body);
  call.sender = request.credit.link().peer();
  call.headers = std::move(headers);
  return call;
}

}  // namespace

/// A coroutine of the endpoint. It lasts as long as its frame, which a crash may destroy before its end.
struct HostedEndpoint::Running final : EndpointWork {
  void on_stop_step(StopStep step) override {
    if (step == StopStep::all_coroutines || (step == StopStep::background_coroutines && !handling))
      signal.emit(boost::asio::cancellation_type::terminal);
  }

  boost::asio::cancellation_signal signal;
  // The rest is for a handler.
  std::optional<Handling> handling;
  Arrival request;
  std::optional<HandlerMeter::Call> one_way;  // An ask's is in its `IncomingCall`.
};

HostedEndpoint::HostedEndpoint(std::shared_ptr<const EndpointHost> host, bool is_serial, std::size_t own_threads)
    : EndpointState(host->caller, is_serial ? Inbox::Concurrency::serial : Inbox::Concurrency::concurrent,
                    host->watchdog),
      host_(std::move(host)),
      own_threads_(own_threads) {}

std::shared_ptr<Budget> HostedEndpoint::budget() const {
  const std::lock_guard lock(mutex_);
  return budget_;
}

RpcEndpointRef HostedEndpoint::self() const {
  if (host_->state.is_inherited()) return self_;  // No other thread is left, and one may have held the mutex.
  const std::lock_guard lock(mutex_);
  return self_;
}

void HostedEndpoint::add_handler(const HandlerKey& key, std::unique_ptr<Handler> handler) {
  host_->state.check_not_inherited();
  if (phase_ != Phase::made && (phase_ != Phase::starting || HandlerScope::endpoint() != this)) {
    throw RpcError(ErrorCode::invalid_argument, "add handlers before the endpoint is registered, or in its on_start");
  }
  const std::string name =
      key.method.empty() ? boost::core::demangle(key.cpp_type.name()) : fmt::format("Bytes({})", printable(key.method));
  HandlerInfo info{name, key.kind != HandlerKind::one_way, key.type, std::string(key.method),
                   key.kind == HandlerKind::stream};
  meter().add_handler(std::move(info), [&](HandlerMeter& own) {
    handler->meter = &own;
    handlers_of(key.kind).add(key, std::move(handler));
  });
}

EndpointExecutor HostedEndpoint::executor(const RequestContext& context) {
  if (!context.trace) return {{shared_from_this(), context.is_accepted_work ? &for_request_ : &for_background_}, true};
  const auto traced = std::make_shared<std::pair<ExecutorTarget, std::shared_ptr<HostedEndpoint>>>(
      ExecutorTarget{*this, context}, share());
  return {{traced, &traced->first}, true};
}

void HostedEndpoint::post(Task work, RequestContext context) {
  MessageQueue one(make_callback(this, [work = std::move(work), context = std::move(context)]() mutable {
    const ContextScope scope(std::move(context));
    work();
  }));
  if (!inbox().post_work(one)) host_->caller.completions().discard(one);
}

void HostedEndpoint::check_unregistered() const {
  if (phase_ == Phase::made) return;
  throw RpcError(ErrorCode::invalid_argument,
                 fmt::format("this endpoint has been registered before, as {}", quote(name_)));
}

void HostedEndpoint::on_registered(std::shared_ptr<RpcEndpoint> endpoint, const RpcEndpointRef& self, Owner owner,
                                   std::shared_ptr<InboxBudget> name) {
  const std::lock_guard lock(mutex_);
  name_ = self.name();
  registration_ = RefState::of(self)->registration;
  owner_ = owner;
  pauses_asks_ = name_ != verifier_name;
  self_ = self;
  budget_ = name->on_registered(home().conf().max_inbox_size);
  name_budget_ = std::move(name);
  endpoint_ = std::move(endpoint);
  until_backlog_done_ = delay_stop();
  phase_ = Phase::registered;
}

void HostedEndpoint::begin_stop() {
  if (is_stopping_.exchange(true)) return;
  announce(StopStep::begun);
  post([this] { call_on_stopping(); });
  inbox().mark_backlog();
}

std::shared_ptr<InboxBudget> HostedEndpoint::take_budget() {
  events_.queue_all_deferred();
  const std::lock_guard lock(mutex_);
  budget_ = nullptr;
  return std::exchange(name_budget_, nullptr);
}

void HostedEndpoint::watch_progress(ProgressTimeout timeout) {
  if (timeout.has_expired(home().now(), progress())) return give_up();
  progress_timer_.start_timer(home(), home().conf().shutdown_timeout / 8,
                              [self = share(), timeout] { self->watch_progress(timeout); });
}

void HostedEndpoint::give_up() {
  if (has_given_up_.exchange(true)) return;
  inbox().give_up();
  announce(StopStep::all_calls);
}

// Before the next request, so that the backlog does not hold it up.
void HostedEndpoint::call_on_stopping() {
  if (knows_of_stop_.exchange(true) || start_failure_ || host_->state.has_crashed()) return;
  const ContextScope scope({.is_accepted_work = true});
  try {
    endpoint_->on_stopping();
  } catch (...) {
    report(std::current_exception());
  }
}

void HostedEndpoint::on_start() {
  const HandlerScope scope(this, true);
  const EndpointMeter::Activity activity(meter(), "on_start");
  phase_ = Phase::starting;
  try {
    if (!host_->state.has_crashed()) endpoint_->on_start();
  } catch (...) {
    const std::exception_ptr thrown = std::current_exception();
    start_failure_.emplace(ErrorCode::endpoint_stopped,
                           fmt::format("its on_start failed: {}", RpcError::from(thrown).what()));
    host_->table.stop(*this);
    report(thrown);
  }
  phase_ = Phase::started;
  // The first check comes early, so that an idle env does not wake up long after its start.
  host_->watchdog.look_by(home().now() + std::chrono::milliseconds(100));
}

void HostedEndpoint::on_backlog_done() {
  cancel_work(StopStep::background_calls, StopStep::background_coroutines);
  until_backlog_done_ = {};
}

void HostedEndpoint::cancel_work(StopStep calls, StopStep coroutines) {
  const HandlerScope scope(this, true);
  const EndpointMeter::Activity activity(meter(), "callback");
  cancelled_ = std::max(cancelled_, calls);
  announce(calls);
  announce(coroutines);
}

void HostedEndpoint::on_stop() {
  const HandlerScope scope(this, true);
  const EndpointMeter::Activity activity(meter(), "on_stop");
  std::unique_lock lock(mutex_);
  const RpcEndpointRef stopped = std::exchange(self_, {});
  lock.unlock();
  progress_timer_.abort(Abort::cancelled);
  announce(cancelled_ = StopStep::all_calls);
  try {
    if (!host_->state.has_crashed()) endpoint_->on_stop();
  } catch (...) {
    report(std::current_exception());
  }
  handlers_ = {};
  endpoint_.reset();
  note_freed(sizeof(*this));
  host_->table.on_finished(stopped, *this);
}

RpcError HostedEndpoint::no_handler(const Arrival& request) {
  constexpr std::array<std::string_view, 3> kinds{"one-way messages", "asks", "streams"};
  const HandlerKind kind = kind_of(request);
  const bool is_for_stream =
      kind == HandlerKind::ask && handlers_of(HandlerKind::stream).find(*request.body) != nullptr;
  return {
      ErrorCode::no_handler,
      fmt::format("{} has no handler for {} of {}, which {} sent{}", quote(name_),
                  kinds.at(static_cast<std::size_t>(kind)), HandlerTable::describe(*request.body),
                  to_string(request.credit.link().peer()), is_for_stream ? "; it takes that through open_stream" : "")};
}

// Returns the request's handler, or else refuses it. It makes `context` if the request needs one.
Handler* HostedEndpoint::admit(Arrival& request, TimePoint arrived, std::shared_ptr<CallContext>& context) {
  const auto refuse = [&](const RpcError& why, bool is_fault) {
    host_->dead_letters.refuse(std::move(request), why);
    if (context) context->end(why);
    if (is_fault) report(std::make_exception_ptr(why));
    return nullptr;
  };
  Handler* handler = nullptr;
  Headers headers;
  try {
    request.body->check();
    handler = handlers_of(kind_of(request)).find(*request.body);
    if (request.headers) headers = decode_headers(*request.headers);
    if (request.headers && !matches(decode_pin(*request.headers)))
      return refuse({ErrorCode::endpoint_stopped, "the endpoint that the ref is pinned to has stopped"}, false);
  } catch (...) {
    const std::string sender = to_string(request.credit.link().peer());
    return refuse({ErrorCode::bad_message, fmt::format("{} cannot read a message from {}: {}", quote(name_), sender,
                                                       RpcError::from(std::current_exception()).what())},
                  true);
  }
  if (request.headers || !home().conf().interceptors.empty()) {
    context = std::make_shared<CallContext>();
    try {
      context->begin_incoming(home(), describe_request(request, handler, std::move(headers)), home().now() - arrived);
    } catch (const RpcError& refusal) {
      return refuse(refusal, false);
    }
  }
  return handler != nullptr ? handler : refuse(no_handler(request), true);
}

// Once the stop has given up, an ask that is paused for its asker's unread replies must be refused.
std::optional<RpcError> HostedEndpoint::refusal_while_stopping(const Arrival& request) {
  Link& link = request.credit.link();
  if (host_->state.phase() == EnvState::Phase::out_of_time) return shutting_down(link.peer());
  if (!has_given_up() || request.call == 0 || !pauses_asks_ || !link.must_pause(name_, [] {})) return std::nullopt;
  return RpcError(ErrorCode::endpoint_stopped, "the endpoint stopped while the asker's earlier replies were unread");
}

// NOLINTNEXTLINE(bugprone-exception-escape): the handler's exceptions are caught in `run`
void HostedEndpoint::handle(Arrival& request, TimePoint arrived, bool is_progress) noexcept {
  const EndpointMeter::Activity activity(meter(), request.call != 0, request.credit.cost(), arrived);
  if (start_failure_) return host_->dead_letters.refuse(std::move(request), *start_failure_);
  if (is_stopping()) {
    call_on_stopping();
    if (const auto why = refusal_while_stopping(request)) return host_->dead_letters.refuse(std::move(request), *why);
  }
  std::shared_ptr<CallContext> context;
  Handler* handler = admit(request, arrived, context);
  if (handler == nullptr) return;
  const std::string& handler_name = handler->meter->info().name;
  activity.rename(handler_name.c_str());
  Link& link = request.credit.link();
  const HandlerMeter::Turn turn = handler->meter->begin_turn(arrived, activity.began());
  const Handling handling{request.call == 0 ? nullptr
                                            : std::allocate_shared<IncomingCall>(PoolAllocator<IncomingCall>(), share(),
                                                                                 request, context, turn),
                          context, is_progress};
  const std::shared_ptr<IncomingCall>& call = handling.call;
  // A deadline that is far off needs no look at the exact clock.
  const bool may_have_expired = request.deadline - activity.began() < std::chrono::seconds(1);
  if (call && (may_have_expired ? call->is_cancelled() : link.is_cancelled(request.call)))
    return call->fail({ErrorCode::timeout, "its deadline passed in the inbox"});
  if (request.opens_stream && !call->accept_stream(handler->input_type(), is_progress)) return;
  if (Tracer* tracer = host_->warnings.tracer()) {
    tracer->on_request({link.peer(), name_, handler_name, call != nullptr, request.body->size()});
  }
  // A reply made before its handler returns is never dropped. Pausing asks and the thread count bound those replies.
  if (call && pauses_asks_) call->set_mode(ReplyMode::assured);
  const ContextScope scope({context ? context->trace : nullptr, true});
  run(*handler, request, handling, turn);
  if (!call) return;
  call->set_mode(ReplyMode::droppable);
  call->outlive_handler();
}

void HostedEndpoint::run(Handler& handler, Arrival& request, const Handling& handling, const HandlerMeter::Turn& turn) {
  const Peer& sender = request.credit.link().peer();
  const bool is_one_way = request.call == 0;
  std::exception_ptr thrown;
  try {
    Coroutine coroutine = handler.handle(request.body, sender,
                                         handling.context ? handling.context->headers : no_headers(), handling.call);
    if (coroutine.valid()) {
      const auto running = std::make_shared<Running>();
      running->handling = handling;
      if (is_one_way) running->one_way.emplace(turn, sender).open();
      // A stream may last for days, so a small request does not count against the inbox meanwhile.
      if (!request.opens_stream || request.credit.cost() > stream_window) running->request = std::move(request);
      return run_coroutine(std::move(coroutine), running);
    }
  } catch (...) {
    thrown = std::current_exception();
  }
  if (is_one_way) HandlerMeter::Call(turn, sender).end(thrown != nullptr);
  if (request.opens_stream && !thrown) handling.call->stream()->reader.start();
  on_handler_end(thrown, handling);
}

void HostedEndpoint::on_handler_end(const std::exception_ptr& thrown, const Handling& handling) {
  const std::shared_ptr<IncomingCall>& call = handling.call;
  const auto failure = thrown ? std::optional(handler_threw(thrown)) : std::nullopt;
  // An error caused by a cancel is not the endpoint's failure.
  const bool is_fault =
      thrown && !(call && call->has_passed_on_cancel() && RpcError::from(thrown).code() != ErrorCode::unknown);
  if (call) failure ? call->fail(*failure) : call->await_answer(handling.is_progress);
  if (!call && handling.context) handling.context->end(failure);
  if (is_fault) report(thrown);
}

void HostedEndpoint::spawn(Coroutine coroutine) {
  if (!has_cancelled(false)) run_coroutine(std::move(coroutine), std::make_shared<Running>());
}

void HostedEndpoint::run_coroutine(Coroutine coroutine, const std::shared_ptr<Running>& running) {
  const std::optional<Handling>& handling = running->handling;
  running->join(*this, running,
                has_cancelled(handling.has_value()) ? StopDelay() : delay_stop(handling && handling->is_progress));
  auto on_end = [this, running](const std::exception_ptr& thrown) {
    on_coroutine_end(thrown, *running);
    // The request's credit is refunded first, since that may bring the next request, which the stop must wait for.
    running->one_way.reset();
    running->request = {};
    running->handling.reset();
    running->leave();
    note_freed(std::size_t{2} << 10U);  // About what its frames take.
  };
  const boost::asio::any_io_executor where = executor(handling ? ContextScope::current() : RequestContext());
  co_spawn(where, std::move(coroutine), bind_cancellation_slot(running->signal.slot(), std::move(on_end)));
}

void HostedEndpoint::on_coroutine_end(const std::exception_ptr& thrown, Running& running) {
  const bool was_stopped = thrown && is_cancellation(thrown) && (is_stopping() || host_->state.is_stopping());
  if (!running.handling) return thrown && !was_stopped ? report(thrown) : void();
  const Handling& handling = *running.handling;
  if (running.one_way) running.one_way->end(thrown != nullptr);
  if (!was_stopped) return on_handler_end(thrown, handling);
  const RpcError stopped(ErrorCode::endpoint_stopped, "the endpoint stopped in the middle of it", Ran::yes);
  if (handling.call) return handling.call->fail(stopped);
  if (handling.context) handling.context->end(stopped);
  host_->dead_letters.refuse(std::move(running.request), stopped);
}

void HostedEndpoint::report(const std::exception_ptr& thrown) noexcept {
  ++failures_;
  try {
    if (endpoint_ && !host_->state.has_crashed()) endpoint_->on_error(thrown);
  } catch (...) {
    host_->warnings.log(fmt::format("on_error of {} threw: {}; it was given: {}", quote(name_),
                                    RpcError::from(std::current_exception()).what(), RpcError::from(thrown).what()));
  }
}

}  // namespace rpcenv::detail
