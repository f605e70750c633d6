#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "rpcenv/sim/world.h"

namespace rpcenv::sim {

class VirtualPlatform;

/// One env of a cluster, from its start until the cluster's end.
struct Node {
  bool is_running() const;
  Process& process() const;

  HostId host;
  std::shared_ptr<VirtualPlatform> platform;
  std::shared_ptr<detail::EnvCore> core;
  std::unique_ptr<RpcEnv> env;
};

/// The envs of one cluster, by the hosts that they run on, and the faults that can befall them. Each fault is put in
/// the trace. For the running thread only, except `break_futures`.
class Hosts {
 public:
  explicit Hosts(std::shared_ptr<World> world) : world_(std::move(world)) {}

  RpcEnv& start(const RpcConf& conf, Cluster::Setup setup);
  RpcEnv& restart(HostId host);
  /// Starts a worker's env, beside any that runs at `host`. A `host` of `size()` is a new one.
  const Node& start_worker(HostId host, RpcConf conf);

  std::size_t size() const { return hosts_.size(); }
  /// These throw `Error` if it is none of this cluster's.
  const Node& node_of(const RpcEnv& env) const;
  const Node& node_of(const Peer& peer) const;
  /// The last env that was started there.
  const Node& node_at(HostId host) const { return *hosts_[host].node; }
  bool has_setup(HostId host) const { return hosts_[host].setup != nullptr; }
  bool is_for_workers(HostId host) const { return hosts_[host].is_for_workers; }

  void partition(HostId a, HostId b);
  void partition_one_way(HostId from, HostId to);
  void heal(HostId a, HostId b);
  void heal();
  void cut(HostId a, HostId b);
  void set_link(HostId a, HostId b, const LinkSpeed& speed);
  void freeze(const Node& node);
  void resume(const Node& node);
  void crash(const Node& node);
  void crash_all();

  /// Whether an env that can run waits for a deadline, or has requests to write.
  bool have_work_ahead() const;
  /// A line for each frozen env, and for each of the first pending calls.
  std::string describe_waits() const;
  std::size_t break_futures(const std::exception_ptr& why);

  /// Ends all faults, shuts every env down, and waits for the end. Throws `Error` if that does not come.
  void shut_down_all();

 private:
  struct Host {
    std::string name;
    RpcConf conf = {};
    Cluster::Setup setup = {};
    const Node* node = nullptr;
    bool is_for_workers = false;
  };

  RpcEnv& start_at(HostId host, RpcConf conf, Cluster::Setup setup);
  void note(std::string_view fault, HostId a, std::string_view between, HostId b);

  const std::shared_ptr<World> world_;
  std::deque<Host> hosts_;
  std::map<std::string, int> uses_of_names_;
  std::mutex mutex_;  // Guards `nodes_` against `break_futures`.
  std::list<Node> nodes_;
};

}  // namespace rpcenv::sim
