#include "rpcenv/endpoint_table.h"

#include <algorithm>
#include <map>

#include "rpcenv/hosted_endpoint.h"
#include "rpcenv/ref_state.h"
#include "rpcenv/reserved_names.h"
#include "serialization/names.h"
#include "serialization/refusals.h"

namespace rpcenv::detail {

RpcEndpointRef EndpointTable::add(const std::shared_ptr<EnvCore>& env, const std::string& name,
                                  std::shared_ptr<RpcEndpoint> endpoint, Owner owner,
                                  std::shared_ptr<MessageLoop> loop) {
  const auto refuse = [&](std::string_view why) {
    throw RpcError(ErrorCode::invalid_argument, fmt::format("cannot register {}: {}", quote(name), why));
  };
  check_endpoint_name(name);
  if (owner == Owner::user && is_reserved_name(name)) refuse("the name is the library's own");
  if (!endpoint) refuse("the endpoint is null");
  HostedEndpoint& hosted = HostedEndpoint::of(*endpoint);
  if (&hosted.env() != env.get()) refuse("the endpoint was made for another env");

  std::unique_lock lock(mutex_);
  if (is_closed_)
    throw RpcError(ErrorCode::env_stopped, fmt::format("cannot register {}: this env has shut down", quote(name)));
  if (dispatcher_.find(name)) refuse("there is already an endpoint with that name");
  hosted.check_unregistered();
  Entry entry{hosted.shared_from_this(), owner, transport_.budget(name), nullptr};
  if (!loop && hosted.own_threads() > 0) loop = entry.own_loop = dispatcher_.start_loop(name, hosted.own_threads());
  if (!loop) loop = dispatcher_.shared_loop();
  hosted.meter().start(hosted.inbox().is_serial() ? 1 : loop->thread_count());
  if (owner == Owner::library) hosted.meter().set_slow_time({});

  const TransportOptions& here = transport_.options;
  RpcEndpointRef ref(std::make_shared<RefState>(env, name, here.id, here.address, here.address, ++last_registration_));
  const auto budget = entry.budget;
  const Dispatcher::Registration registration{hosted.inbox().shared_from_this(), entry.endpoint};
  entries_.emplace(last_registration_, std::move(entry));
  // It is too late to fail.
  persist([&] { dispatcher_.register_endpoint(name, registration, loop, hosted.on_registered(endpoint, ref)); });
  budget->on_registered(here.inbox_limit);
  ++unfinished_[static_cast<std::size_t>(owner)];
  if (owner == Owner::user) persist([&] { observer_(ref); });
  return ref;
}

void EndpointTable::stop(HostedEndpoint& endpoint) {
  const std::lock_guard lock(mutex_);
  if (const RpcEndpointRef ref = endpoint.self()) stop(entries_.at(RefState::of(ref)->registration));
}

void EndpointTable::stop(Entry& entry) {
  if (!entry.budget) return;
  dispatcher_.unregister(entry.endpoint->name());
  entry.endpoint->on_unregistered();
  std::exchange(entry.budget, nullptr)->on_unregistered();
}

void EndpointTable::on_finished(const RpcEndpointRef& ref) {
  std::unique_lock lock(mutex_);
  const Entry entry = std::move(entries_.extract(RefState::of(ref)->registration).mapped());
  lock.unlock();
  if (entry.owner == Owner::user) persist([&] { observer_(ref); });
  if (entry.own_loop) dispatcher_.retire(entry.own_loop);
  lock.lock();
  --unfinished_[static_cast<std::size_t>(entry.owner)];
  finished_.notify_all();
}

std::shared_ptr<HostedEndpoint> EndpointTable::find(std::string_view name) const {
  return std::static_pointer_cast<HostedEndpoint>(dispatcher_.find_recipient(name));
}

bool EndpointTable::has_finished(std::uint64_t registration) const {
  const std::lock_guard lock(mutex_);
  return !entries_.contains(registration);
}

std::vector<EndpointStats> EndpointTable::stats() const {
  const std::lock_guard lock(mutex_);
  std::map<std::string_view, const Entry*> by_name;
  for (const auto& [registration, entry] : entries_) {
    if (entry.owner == Owner::user && (entry.budget || !by_name.contains(entry.endpoint->name()))) {
      by_name[entry.endpoint->name()] = &entry;
    }
  }
  std::vector<EndpointStats> all;
  for (const auto& [name, entry] : by_name) {
    const LaneBudget::Usage usage = entry->budget ? entry->budget->usage() : LaneBudget::Usage();
    EndpointStats& stats = all.emplace_back(entry->endpoint->meter().stats());
    stats.name = name;
    stats.own_threads = entry->endpoint->own_threads();
    stats.is_full = usage.waiting_senders > 0;
    stats.is_stopping = !entry->budget;
    stats.byte_limit = transport_.options.inbox_limit;
    stats.lent_bytes = usage.lent;
    stats.waiting_senders = usage.waiting_senders;
    stats.failures = entry->endpoint->failures();
  }
  return all;
}

std::vector<EndpointInfo> EndpointTable::list() const {
  std::vector<EndpointInfo> all;
  const std::lock_guard lock(mutex_);
  for (const auto& [registration, entry] : entries_) {
    if (entry.owner == Owner::user && entry.budget) all.push_back({entry.endpoint->name(), entry.endpoint->handlers()});
  }
  std::ranges::sort(all, {}, &EndpointInfo::name);
  return all;
}

TimePoint EndpointTable::look_for_trouble(Warnings& warnings) {
  TimePoint next = never;
  const std::lock_guard lock(mutex_);
  for (const auto& [registration, entry] : entries_) {
    HostedEndpoint& endpoint = *entry.endpoint;
    const auto warn = [&](const std::string& trouble) {
      warnings.log(fmt::format("endpoint {} {} (spark.rpc.slowHandlerTime)", quote(endpoint.name()), trouble));
    };
    next = std::min(next, endpoint.meter().look(entry.budget && entry.budget->usage().waiting_senders > 0, warn));
  }
  return next;
}

std::vector<std::shared_ptr<HostedEndpoint>> EndpointTable::all() const {
  std::vector<std::shared_ptr<HostedEndpoint>> endpoints;
  const std::lock_guard lock(mutex_);
  for (const auto& [registration, entry] : entries_) endpoints.push_back(entry.endpoint);
  return endpoints;
}

void EndpointTable::stop_all(Owner owner) {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  for (auto& [registration, entry] : entries_) {
    if (entry.owner == owner) stop(entry);
  }
}

bool EndpointTable::await_all(Owner owner, TimePoint deadline) {
  std::unique_lock lock(mutex_);
  return finished_.wait_until(lock, deadline, [&] { return unfinished_[static_cast<std::size_t>(owner)] == 0; });
}

}  // namespace rpcenv::detail
