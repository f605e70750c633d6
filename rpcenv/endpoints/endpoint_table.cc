#include "rpcenv/endpoints/endpoint_table.h"

#include <algorithm>
#include <map>

#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/ref_state.h"
#include "rpcenv/calls/verifier_requests.h"
#include "serialization/base/mutex.h"
#include "serialization/base/names.h"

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
  const std::uint64_t registration = ++last_registration_;
  Caller& home = hosted->home();
  // A port that is mapped on purpose, as a container's is, is meant for use elsewhere.
  const std::string_view machine = home.conf().advertised_port == 0 ? home.platform().machine() : "";
  RpcEndpointRef ref(
      std::make_shared<RefState>(home.share(), name, here.id, here.address, here.address, machine, registration));
  if (!loop && hosted->own_threads() == 0) loop = loops_.shared();
  hosted->meter().start(hosted->inbox().is_serial() ? 1 : loop ? loop->thread_count() : hosted->own_threads());
  if (owner == Owner::library) hosted->meter().set_slow_time({});
  if (!loop) loop = loops_.start_dedicated(name, hosted->own_threads());

  return activate(hosted, std::move(endpoint), ref, owner, loop);
}

RpcEndpointRef EndpointTable::activate(const std::shared_ptr<HostedEndpoint>& hosted,
                                       std::shared_ptr<RpcEndpoint> endpoint, const RpcEndpointRef& ref, Owner owner,
                                       const std::shared_ptr<MessageLoop>& loop) noexcept {
  const std::string& name = ref.name();
  hosted->on_registered(std::move(endpoint), ref, owner, transport_.budget(name));
  hosted->home().peers().with_connected_peers([&](const std::vector<Peer>& peers) {
    for (const Peer& peer : peers) hosted->events().on_connected(peer);
    dispatcher_.add(name, last_registration_, hosted, loop);
  });
  name == verifier_name ? void(has_verifier_ = true) : void(++unfinished_);
  if (owner == Owner::user) observer_(ref);
  return ref;
}

void EndpointTable::stop(HostedEndpoint& endpoint) noexcept {
  const LockScope scope;
  std::unique_lock lock(mutex_);
  if (!stop_locked(endpoint)) return;
  lock.unlock();
  endpoint.watch_progress(ProgressTimeout(endpoint.home().conf().shutdown_timeout));
}

bool EndpointTable::stop_locked(HostedEndpoint& endpoint) {
  const auto budget = endpoint.take_budget();
  if (!budget) return false;
  dispatcher_.stop(endpoint.name());
  budget->on_unregistered();
  endpoint.begin_stop();
  endpoint.close_inbox_when_done();
  return true;
}

void EndpointTable::on_finished(const RpcEndpointRef& ref, HostedEndpoint& endpoint) {
  if (const std::lock_guard lock(mutex_); is_closed_ && endpoint.meter().has_published()) {
    EndpointStats& last = last_stats_[ref.name()] = stats_of(endpoint);
    last.running.clear();
    last.is_stuck = last.is_stopping = false;
  }
  dispatcher_.remove(RefState::of(ref)->registration);
  if (endpoint.owner() == Owner::user) observer_(ref);
  const std::lock_guard lock(mutex_);
  ref.name() == verifier_name ? void(has_verifier_ = false) : void(--unfinished_);
  finished_.notify_all();
}

EndpointStats EndpointTable::stats_of(HostedEndpoint& endpoint) const {
  const auto budget = endpoint.budget();
  EndpointStats stats = endpoint.meter().stats();
  stats.name = endpoint.name();
  stats.own_threads = endpoint.own_threads();
  stats.is_stopping = endpoint.is_stopping();
  stats.byte_limit = transport_.options.inbox_limit;
  stats.lent_bytes = budget ? budget->used() : 0;
  stats.waiting_senders = budget ? budget->waiters() : 0;
  stats.is_full = stats.waiting_senders > 0;
  stats.failures = endpoint.failures();
  return stats;
}

std::vector<EndpointStats> EndpointTable::stats() const {
  const auto endpoints = dispatcher_.all();
  std::unique_lock lock(mutex_);
  std::map<std::string, EndpointStats> by_name = last_stats_;
  lock.unlock();
  for (const auto& endpoint : endpoints) {
    if (endpoint->owner() == Owner::user || endpoint->meter().has_published())
      by_name[endpoint->name()] = stats_of(*endpoint);  // The newest stays.
  }
  std::vector<EndpointStats> all;
  all.reserve(by_name.size());
  for (auto& [name, stats] : by_name) all.push_back(std::move(stats));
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
    next = std::min(next, endpoint->meter().look(budget && budget->waiters() > 0, warn));
  }
  return next;
}

std::vector<std::shared_ptr<HostedEndpoint>> EndpointTable::all_but_verifier() const {
  auto endpoints = dispatcher_.all();
  std::erase_if(endpoints, [](const auto& endpoint) { return endpoint->name() == verifier_name; });
  return endpoints;
}

void EndpointTable::begin_stop_all() {
  const LockScope scope;
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  for (const auto& endpoint : all_but_verifier()) endpoint->begin_stop();
}

// Work may pass from an endpoint that is yet to be read to one that has been, so the versions are read twice.
Progress EndpointTable::progress() const {
  const auto endpoints = all_but_verifier();
  const auto sum_of_versions = [&] {
    std::uint64_t sum = 0;
    for (const auto& endpoint : endpoints) sum += endpoint->version();
    return sum;
  };
  const std::uint64_t before = sum_of_versions();
  Progress sum;
  for (const auto& endpoint : endpoints) sum += endpoint->progress();
  if (sum.left == 0 && sum_of_versions() != before) sum.left = 1;
  return sum;
}

void EndpointTable::stop_all() {
  const LockScope scope;
  const std::lock_guard lock(mutex_);
  for (const auto& endpoint : all_but_verifier()) stop_locked(*endpoint);
}

void EndpointTable::give_up_all() const {
  for (const auto& endpoint : all_but_verifier()) {
    endpoint->give_up();
    endpoint->announce(StopStep::blocked_calls);
  }
}

bool EndpointTable::await_all(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  return finished_.wait_until(lock, deadline, [this] { return unfinished_ == 0; },
                              {[] { return "its endpoints to stop"; }});
}

void EndpointTable::stop_verifier() {
  if (const auto verifier = find(verifier_name)) {
    const LockScope scope;
    const std::lock_guard lock(mutex_);
    stop_locked(*verifier);
    when_unlocked([verifier] { verifier->give_up(); });
  }
  std::unique_lock lock(mutex_);
  finished_.wait(lock, [this] { return !has_verifier_; });
}

}  // namespace rpcenv::detail
