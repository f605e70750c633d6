#include "rpcenv/endpoints/endpoint_table.h"

#include <algorithm>
#include <map>

#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/ref_state.h"
#include "rpcenv/endpoints/reserved_names.h"
#include "serialization/base/mutex.h"
#include "serialization/base/names.h"
#include "serialization/base/refusals.h"

namespace rpcenv::detail {

RpcEndpointRef EndpointTable::add(const std::string& name, std::shared_ptr<RpcEndpoint> endpoint, Owner owner,
                                  std::shared_ptr<MessageLoop> loop) {
  const auto refuse = [&](std::string_view why, ErrorCode code = ErrorCode::invalid_argument) {
    throw RpcError(code, fmt::format("cannot register {}: {}", quote(name), why));
  };
  check_endpoint_name(name);
  if (owner == Owner::user && is_reserved_name(name)) refuse("the name is the library's own");
  if (!endpoint) refuse("the endpoint is null");
  const std::shared_ptr<HostedEndpoint> hosted = HostedEndpoint::of(*endpoint);
  if (&hosted->host().table != this) refuse("the endpoint was made for another env");

  const LockScope scope;
  const std::lock_guard lock(mutex_);
  if (is_closed_) refuse("this env has shut down", ErrorCode::env_stopped);
  if (dispatcher_.find(name)) refuse("there is already an endpoint with that name");
  hosted->check_unregistered();
  const TransportOptions& here = transport_.options;
  const auto budget = transport_.budget(name);
  const std::uint64_t registration = ++last_registration_;
  RpcEndpointRef ref(
      std::make_shared<RefState>(hosted->home().share(), name, here.id, here.address, here.address, registration));
  if (!loop && hosted->own_threads() == 0) loop = loops_.shared();
  hosted->meter().start(hosted->inbox().is_serial() ? 1 : loop ? loop->thread_count() : hosted->own_threads());
  if (owner == Owner::library) hosted->meter().set_slow_time({});
  if (!loop) loop = loops_.start_dedicated(name, hosted->own_threads());

  // It is too late to fail.
  persist([&] {
    hosted->on_registered(endpoint, ref, owner, budget);
    dispatcher_.add(name, registration, hosted, loop);
  });
  budget->on_registered(here.inbox_limit);
  ++unfinished_[static_cast<std::size_t>(owner)];
  if (owner == Owner::user) persist([&] { observer_(ref); });
  return ref;
}

void EndpointTable::stop(HostedEndpoint& endpoint) {
  const LockScope scope;
  const std::lock_guard lock(mutex_);
  stop_locked(endpoint);
}

void EndpointTable::stop_locked(HostedEndpoint& endpoint) {
  const auto budget = endpoint.begin_stop();
  if (!budget) return;
  dispatcher_.stop(endpoint.name());
  budget->on_unregistered();
}

void EndpointTable::on_finished(const RpcEndpointRef& ref, Owner owner) {
  dispatcher_.remove(RefState::of(ref)->registration);
  if (owner == Owner::user) persist([&] { observer_(ref); });
  const std::lock_guard lock(mutex_);
  --unfinished_[static_cast<std::size_t>(owner)];
  finished_.notify_all();
}

std::vector<EndpointStats> EndpointTable::stats() const {
  const auto endpoints = dispatcher_.all();
  std::map<std::string_view, HostedEndpoint*> by_name;
  for (const auto& endpoint : endpoints) {
    if (endpoint->owner() == Owner::user) by_name[endpoint->name()] = endpoint.get();  // The newest stays.
  }
  std::vector<EndpointStats> all;
  for (const auto& [name, endpoint] : by_name) {
    const auto budget = endpoint->budget();
    const LaneBudget::Usage usage = budget ? budget->usage() : LaneBudget::Usage();
    EndpointStats& stats = all.emplace_back(endpoint->meter().stats());
    stats.name = name;
    stats.own_threads = endpoint->own_threads();
    stats.is_full = usage.waiting_senders > 0;
    stats.is_stopping = !budget;
    stats.byte_limit = transport_.options.inbox_limit;
    stats.lent_bytes = usage.lent;
    stats.waiting_senders = usage.waiting_senders;
    stats.failures = endpoint->failures();
  }
  return all;
}

std::vector<EndpointInfo> EndpointTable::list() const {
  std::vector<EndpointInfo> all;
  for (const auto& endpoint : dispatcher_.all()) {
    if (endpoint->owner() == Owner::user && endpoint->budget())
      all.push_back({endpoint->name(), endpoint->meter().handlers()});
  }
  std::ranges::sort(all, {}, &EndpointInfo::name);
  return all;
}

TimePoint EndpointTable::look_for_trouble(Warnings& warnings) {
  TimePoint next = never;
  for (const auto& endpoint : dispatcher_.all()) {
    const auto warn = [&](const std::string& trouble) {
      warnings.log(fmt::format("endpoint {} {} (spark.rpc.slowHandlerTime)", quote(endpoint->name()), trouble));
    };
    const auto budget = endpoint->budget();
    next = std::min(next, endpoint->meter().look(budget && budget->usage().waiting_senders > 0, warn));
  }
  return next;
}

void EndpointTable::stop_all(Owner owner) {
  const LockScope scope;
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  persist([&] {
    for (const auto& endpoint : dispatcher_.all()) {
      if (endpoint->owner() == owner) stop_locked(*endpoint);
    }
  });
}

void EndpointTable::fail_calls_through_other_envs() const {
  for (const auto& endpoint : dispatcher_.all()) {
    for (const auto& caller : endpoint->other_callers()) caller->fail_all_of(*endpoint);
  }
}

bool EndpointTable::await_all(Owner owner, TimePoint deadline) {
  std::unique_lock lock(mutex_);
  return finished_.wait_until(lock, deadline, [&] { return unfinished_[static_cast<std::size_t>(owner)] == 0; },
                              {[] { return "its endpoints to stop"; }});
}

}  // namespace rpcenv::detail
