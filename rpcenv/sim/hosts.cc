#include "rpcenv/sim/hosts.h"

#include <algorithm>

#include "rpcenv/api/env_core.h"
#include "rpcenv/sim/virtual_platform.h"
#include "serialization/base/names.h"
#include "serialization/base/text.h"

namespace rpcenv::sim {
namespace {

constexpr int default_threads = 2;
constexpr std::size_t most_calls_named = 10;

// Without what is not simulated, and with nothing that depends on the machine.
RpcConf for_simulation(RpcConf conf) {
  conf.secret = conf.secret_file = conf.driver_secret_file = conf.executor_secret_file = {};
  conf.ssl_private_key = conf.ssl_private_key_password = conf.ssl_cert_chain = conf.ssl_trusted_certificates = {};
  conf.crypto_enabled = conf.sasl_encryption = conf.sasl_always_encrypt = conf.ssl_enabled = std::nullopt;
  conf.authenticate = conf.ssl_need_client_auth = false;
  conf.general_ssl.clear();
  conf.status_port.reset();
  conf.poll_time = {};
  conf.io_threads = 1;
  conf.dispatcher_threads = conf.dispatcher_threads.value_or(default_threads);
  if (is_wildcard_host(conf.host)) conf.host.clear();
  if (is_wildcard_host(conf.bind_address) && conf.host.empty()) conf.bind_address.clear();
  return conf.resolved();
}

}  // namespace

bool Node::is_running() const { return !core->state().is_stopping(); }
Process& Node::process() const { return platform->process(); }

// An env at an address that another has left takes over that one's host.
RpcEnv& Hosts::start(const RpcConf& conf, Cluster::Setup setup) {
  RpcConf resolved = for_simulation(conf);
  if (resolved.port != 0) {
    const RpcAddress address(resolved.host, resolved.advertised_port != 0 ? resolved.advertised_port : resolved.port);
    const auto host = world_->fabric.host_at(address);
    if (host && world_->fabric.listener_at(address) == nullptr)
      return start_at(*host, std::move(resolved), std::move(setup));
  }
  return start_at(hosts_.size(), std::move(resolved), std::move(setup));
}

const Node& Hosts::start_worker(HostId host, RpcConf conf) {
  conf.host = conf.bind_address = fmt::format("worker-host-{}", host);
  start_at(host, for_simulation(std::move(conf)), nullptr);
  hosts_[host].is_for_workers = true;
  return node_at(host);
}

RpcEnv& Hosts::restart(HostId host) {
  if (is_for_workers(host)) throw Error("only its group can restart a worker; crash it instead");
  crash(node_at(host));
  return start_at(host, hosts_[host].conf, hosts_[host].setup);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it may start envs, which moves the copy in `hosts_`.
RpcEnv& Hosts::start_at(HostId host, RpcConf conf, Cluster::Setup setup) {
  const bool keeps_name = host < hosts_.size() && hosts_[host].conf.name == conf.name;
  const int uses = keeps_name ? 0 : ++uses_of_names_[conf.name];
  const std::string name = keeps_name  ? hosts_[host].name
                           : uses == 1 ? conf.name
                                       : fmt::format("{}#{}", conf.name, uses);
  const auto platform = std::make_shared<VirtualPlatform>(world_, host, name, conf);
  const auto core = detail::EnvCore::start(conf, platform);
  {
    const std::lock_guard lock(mutex_);
    nodes_.push_back({host, platform, core, core->make_handle()});
  }
  RpcEnv& env = *nodes_.back().env;
  conf.port = platform->port();
  if (host == hosts_.size()) hosts_.emplace_back();
  hosts_[host] = {name, std::move(conf), setup, &nodes_.back()};
  world_->trace.set_name(env.self().id, name);
  world_->trace.add(
      fmt::format("start {} {}", name, env.address() ? "at " + env.address()->host_port() : "in client mode"));
  if (setup) setup(env);
  return env;
}

const Node& Hosts::node_of(const RpcEnv& env) const {
  const auto found = std::ranges::find(nodes_, &env.self(), [](const Node& node) { return &node.env->self(); });
  if (found == nodes_.end()) throw Error(fmt::format("the env {} is not one of this cluster's", to_string(env.self())));
  return *found;
}

const Node& Hosts::node_of(const Peer& peer) const {
  const auto found = std::ranges::find(nodes_, peer, [](const Node& node) { return node.env->self(); });
  if (found == nodes_.end()) throw Error(fmt::format("the env {} is not one of this cluster's", to_string(peer)));
  return *found;
}

void Hosts::note(std::string_view fault, HostId a, std::string_view between, HostId b) {
  if (a == b) throw Error(fmt::format("{} needs two different envs, and was given {} twice", fault, hosts_[a].name));
  world_->trace.add(fmt::format("{} {} {} {}", fault, hosts_[a].name, between, hosts_[b].name));
}

void Hosts::partition(HostId a, HostId b) {
  note("partition", a, "<->", b);
  world_->fabric.path(a, b).set_blocked(true);
  world_->fabric.path(b, a).set_blocked(true);
}

void Hosts::partition_one_way(HostId from, HostId to) {
  note("partition", from, "->", to);
  world_->fabric.path(from, to).set_blocked(true);
}

void Hosts::heal(HostId a, HostId b) {
  note("heal", a, "<->", b);
  world_->fabric.path(a, b).set_blocked(false);
  world_->fabric.path(b, a).set_blocked(false);
}

void Hosts::heal() {
  world_->trace.add("heal all");
  world_->fabric.heal();
}

void Hosts::cut(HostId a, HostId b) {
  note("cut", a, "<->", b);
  world_->fabric.cut(a, b);
}

void Hosts::set_link(HostId a, HostId b, const LinkSpeed& speed) {
  if (speed.delay < Duration::zero() || speed.delay > std::chrono::hours(24))
    throw Error("a link's delay must be from 0 to 24 hours");
  const std::string rate = speed.bytes_per_second == 0 ? "" : fmt::format(", {} bytes/s", speed.bytes_per_second);
  note(fmt::format("link ({}{})", describe(speed.delay), rate), a, "<->", b);
  world_->fabric.path(a, b).speed = world_->fabric.path(b, a).speed = speed;
}

void Hosts::freeze(const Node& node) {
  if (node.core->state().has_crashed() || std::exchange(node.process().is_frozen, true)) return;
  world_->trace.add("freeze " + node.process().name);
}

void Hosts::resume(const Node& node) {
  if (!node.process().is_frozen) return;
  world_->trace.add("resume " + node.process().name);
  world_->scheduler.resume(node.process());
}

void Hosts::crash(const Node& node) {
  if (node.core->state().has_crashed()) return;
  world_->trace.add("crash " + node.process().name);
  node.platform->crash();
  node.core->crash();
  world_->scheduler.resume(node.process());
}

void Hosts::crash_all() {
  for (const Node& node : nodes_) crash(node);
}

bool Hosts::have_work_ahead() const {
  return std::ranges::any_of(nodes_, [&](const Node& node) {
    if (node.process().is_frozen) return false;
    bool has_work = node.core->peers().has_unwritten_requests();
    node.core->caller().for_each([&](const detail::Operation& operation) { has_work |= operation.ends_by_itself(); });
    return has_work;
  });
}

std::string Hosts::describe_waits() const {
  std::string text;
  for (const Node& node : nodes_) {
    const std::string& name = node.process().name;
    if (node.process().is_frozen) text += fmt::format("\n  {} is frozen", name);
    std::size_t calls = 0;
    node.core->caller().for_each([&](const detail::Operation& operation) {
      if (operation.is_periodic || ++calls > most_calls_named) return;
      const Duration age = world_->scheduler.now() - operation.started();
      text += fmt::format("\n  {} has waited {} for the outcome of: {}", name, describe(age), operation.describe());
    });
  }
  return text;
}

std::size_t Hosts::break_futures(const std::exception_ptr& why) {
  const std::lock_guard lock(mutex_);
  std::size_t broken = 0;
  for (const Node& node : nodes_)
    node.core->caller().for_each([&](detail::Operation& operation) { broken += operation.break_future(why); });
  return broken;
}

void Hosts::shut_down_all() {
  world_->fabric.heal();
  for (const Node& node : nodes_) {
    world_->scheduler.resume(node.process());
    node.core->shutdown();
  }
  // A handler may yet start another.
  for (const Node& node : nodes_) {
    node.core->shutdown();
    node.core->await_termination();
  }
  world_->scheduler.run_until(world_->scheduler.now());
}

}  // namespace rpcenv::sim
