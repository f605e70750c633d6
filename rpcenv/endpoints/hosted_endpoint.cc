#include "rpcenv/endpoints/hosted_endpoint.h"

#include <boost/asio/error.hpp>
#include <boost/core/demangle.hpp>

#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/work_message.h"
#include "rpcenv/endpoints/dead_letters.h"
#include "rpcenv/endpoints/endpoint_table.h"
#include "rpcenv/endpoints/incoming_call.h"
#include "rpcenv/endpoints/reserved_names.h"
#include "serialization/base/refusals.h"

namespace rpcenv::detail {
namespace {

RpcError handler_threw(const std::exception_ptr& thrown) {
  return {ErrorCode::handler_failed, RpcError::from(thrown).what(), Ran::yes};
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

}  // namespace

HostedEndpoint::HostedEndpoint(std::shared_ptr<const EndpointHost> host, bool is_serial, std::size_t own_threads)
    : CallOwner(host->caller, is_serial ? Inbox::Concurrency::serial : Inbox::Concurrency::concurrent, host->watchdog,
                host->caller.conf().slow_handler_time),
      host_(std::move(host)),
      own_threads_(own_threads) {}

std::shared_ptr<LaneBudget> HostedEndpoint::budget() const {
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
  Handler& added = *handler;
  (key.is_ask ? ask_handlers_ : one_way_handlers_).add(key, std::move(handler));
  const std::string name =
      key.method.empty() ? boost::core::demangle(key.cpp_type.name()) : fmt::format("Bytes({})", printable(key.method));
  const std::lock_guard lock(mutex_);
  handler_infos_.push_back({name, key.is_ask, key.type, std::string(key.method)});
  added.name = handler_infos_.back().name.c_str();
}

std::vector<HandlerInfo> HostedEndpoint::handlers() const {
  const std::lock_guard lock(mutex_);
  return {handler_infos_.begin(), handler_infos_.end()};
}

void HostedEndpoint::post(WorkPtr work) {
  MessageQueue one(make_work_message(this, [work = std::move(work)] { work->run(); }));
  if (!inbox().post_work(one)) host_->caller.completions().discard(one);
}

void HostedEndpoint::check_unregistered() const {
  if (phase_ == Phase::made) return;
  throw RpcError(ErrorCode::invalid_argument,
                 fmt::format("this endpoint has been registered before, as {}", quote(name_)));
}

void HostedEndpoint::on_registered(std::shared_ptr<RpcEndpoint> endpoint, const RpcEndpointRef& self, Owner owner,
                                   std::shared_ptr<LaneBudget> budget) {
  const std::lock_guard lock(mutex_);
  name_ = self.name();
  owner_ = owner;
  asks_are_held_ = name_ != verifier_name;
  self_ = self;
  budget_ = std::move(budget);
  endpoint_ = std::move(endpoint);
  phase_ = Phase::registered;
}

std::shared_ptr<LaneBudget> HostedEndpoint::begin_stop() {
  asks_are_held_ = false;
  events_.queue_all_deferred();
  const std::lock_guard lock(mutex_);
  return std::exchange(budget_, nullptr);
}

void HostedEndpoint::on_start() {
  const HandlerScope scope(this, true);
  const EndpointMeter::Activity activity(meter(), "on_start");
  begin_life();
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
  // An early look finds nothing to wait for, so an env that is left alone does not wake up long after its start.
  host_->watchdog.look_by(home().now() + std::chrono::milliseconds(100));
}

void HostedEndpoint::on_backlog_done() {
  const HandlerScope scope(this, true);
  const EndpointMeter::Activity activity(meter(), "callback");
  const StopDelay until_all_are_told = begin_unwinding();
  persist([this] { coroutines_.cancel_all(); });
}

void HostedEndpoint::on_stop() {
  const HandlerScope scope(this, true);
  const EndpointMeter::Activity activity(meter(), "on_stop");
  std::unique_lock lock(mutex_);
  const RpcEndpointRef stopped = std::exchange(self_, {});
  lock.unlock();
  try {
    if (!host_->state.has_crashed()) endpoint_->on_stop();
  } catch (...) {
    report(std::current_exception());
  }
  one_way_handlers_ = {};
  ask_handlers_ = {};
  endpoint_.reset();
  host_->table.on_finished(stopped, owner_);
}

Handler* HostedEndpoint::find_handler(Arrival& request) {
  const bool is_ask = request.call != 0;
  const Peer& sender = request.receipt.link().peer();
  std::optional<RpcError> fault;
  try {
    request.body->check();
    if (Handler* handler = (is_ask ? ask_handlers_ : one_way_handlers_).find(*request.body)) return handler;
    fault.emplace(ErrorCode::no_handler, fmt::format("{} has no handler for {} of {}, which {} sent", quote(name_),
                                                     is_ask ? "asks" : "one-way messages",
                                                     HandlerTable::describe(*request.body), to_string(sender)));
  } catch (...) {
    fault.emplace(ErrorCode::bad_message,
                  fmt::format("{} cannot read a message from {}: {}", quote(name_), to_string(sender),
                              RpcError::from(std::current_exception()).what()));
  }
  host_->dead_letters.refuse(std::move(request), *fault);
  report(std::make_exception_ptr(*fault));
  return nullptr;
}

void HostedEndpoint::handle(Arrival& request, TimePoint arrived) {
  const EndpointMeter::Activity activity(meter(), request.call != 0, request.receipt.cost(), arrived);
  if (start_failure_) return host_->dead_letters.refuse(std::move(request), *start_failure_);
  Handler* handler = find_handler(request);
  if (handler == nullptr) return;
  activity.rename(handler->name);
  Link& link = request.receipt.link();
  const auto call =
      request.call == 0 ? nullptr : std::make_shared<IncomingCall>(share(), link, request.call, request.deadline);
  // A deadline that is far off needs no look at the exact clock.
  const bool may_have_expired = request.deadline - activity.began() < std::chrono::seconds(1);
  if (call && (may_have_expired ? call->is_cancelled() : link.is_cancelled(request.call)))
    return call->fail({ErrorCode::timeout, "its deadline passed in the inbox"});
  if (Tracer* tracer = host_->warnings.tracer()) {
    tracer->on_request({link.peer(), name_, handler->name, call != nullptr, request.body->size()});
  }
  // The hold on a peer's asks, and the number of threads, bound the replies that handlers make before they return.
  if (call && asks_are_held_) call->set_mode(ReplyMode::assured);
  try {
    Coroutine coroutine = handler->handle(std::move(request.body), link.peer(), call);
    if (coroutine.valid()) spawn(std::move(coroutine), call, std::move(request.receipt));
  } catch (...) {
    if (call) call->fail(handler_threw(std::current_exception()));
    report(std::current_exception());
  }
  if (call) call->set_mode(ReplyMode::droppable);
}

void HostedEndpoint::spawn(Coroutine coroutine, std::shared_ptr<IncomingCall> call, Receipt receipt) {
  if (is_unwinding()) return;
  auto on_end = [this, delay = delay_stop(), call = std::move(call),
                 kept = std::make_shared<Receipt>(std::move(receipt))](const std::exception_ptr& thrown) {
    if (!thrown) return;
    const bool was_stopped = is_cancellation(thrown) && (is_unwinding() || host_->state.is_stopping());
    if (call && was_stopped)
      call->fail({ErrorCode::endpoint_stopped, "the endpoint stopped in the middle of it", Ran::yes});
    if (was_stopped) return;
    if (call) call->fail(handler_threw(thrown));
    report(thrown);
  };
  coroutines_.spawn(executor(), std::move(coroutine), std::move(on_end));
}

void HostedEndpoint::report(const std::exception_ptr& thrown) noexcept {
  ++failures_;
  try {
    if (endpoint_ && !host_->state.has_crashed()) endpoint_->on_error(thrown);
  } catch (...) {
    persist([&, fault = std::current_exception()] {
      host_->warnings.log(fmt::format("on_error of {} threw: {}; it was given: {}", quote(name_),
                                      RpcError::from(fault).what(), RpcError::from(thrown).what()));
    });
  }
}

}  // namespace rpcenv::detail
