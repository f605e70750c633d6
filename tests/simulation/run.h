#pragma once

#include <memory>
#include <vector>

#include "tests/simulation/member.h"

namespace simulation {

/// A few envs with limits of the seed's choice, and what a scenario can do with them.
class Run {
 public:
  static constexpr Duration liveness_timeout = 3s;
  static constexpr std::size_t window = std::size_t{256} << 10U;
  static constexpr std::size_t largest_request = 400'000;

  struct Member {
    rpcenv::RpcConf conf;
    rpcenv::RpcEnv* env = nullptr;
    rpcenv::PeerId first_id = {};
    std::shared_ptr<Client> client = {};
    std::array<std::shared_ptr<Service>, lanes.size()> services = {};  ///< Null while stopped.
  };

  explicit Run(rpcenv::sim::Cluster& simulated);

  std::size_t below(std::size_t bound) const { return cluster.random(bound); }
  /// A time below `bound`, in the units of `bound`.
  template <typename Unit>
  Duration within(Unit bound) const {
    return Unit(static_cast<std::int64_t>(below(static_cast<std::size_t>(bound.count()))));
  }
  bool one_in(std::size_t count) const { return below(count) == 0; }
  rpcenv::RpcEnv& env(std::size_t host) const { return *members[host].env; }
  bool is_connected(std::size_t host, std::size_t peer) const {
    return members[host].client->is_connected_to(env(peer).self().id);
  }

  /// A message between two hosts, of any size and kind.
  Entry any_entry(std::size_t from, std::size_t to) const;
  void call(const Entry& entry) { members[entry.from].client->call(ref_for(entry), entry); }
  void flood(const Entry& entry);
  /// The client of `host` watches a service.
  void watch(std::size_t host, std::size_t target, std::size_t lane);
  void start_service(std::size_t host, std::size_t lane);
  void stop_service(std::size_t host, std::size_t lane);
  /// It crashes, unless it has ended.
  void restart(std::size_t host);

  /// These check what must hold at any time, and throw the first finding.
  void run_for(Duration time);
  /// Also checks what must hold at rest.
  void come_to_rest();

  rpcenv::sim::Cluster& cluster;
  const std::shared_ptr<Ledger> ledger = std::make_shared<Ledger>(cluster);
  const std::size_t socket_buffer = std::size_t{8192} << below(6);
  std::vector<Member> members;

 private:
  struct Watch {
    std::shared_ptr<Client> watcher;
    std::shared_ptr<Service> watched;
    std::size_t host;
    std::size_t target;
    int fired = 0;
  };

  void set_up(std::size_t host, rpcenv::RpcEnv& started);
  rpcenv::RpcEndpointRef ref_for(const Entry& entry) const;
  void check_inboxes(const Member& member) const;
  void check_watches() const;

  std::vector<std::shared_ptr<Watch>> watches_;
};

}  // namespace simulation
