#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>

#include "rpcenv/sim/virtual_socket.h"

namespace rpcenv::sim {

/// An env and those that take its place at restarts, as far as partitions and link speeds go.
using HostId = std::size_t;

/// What a connection needs to know of each of its ends.
struct Station {
  HostId host;
  Process& process;
  std::string host_name;
  std::size_t send_buffer = 0;  ///< 0 to follow the path.
  PeerTable* table = nullptr;   ///< Once it has started.
};

/// The network between all hosts: who listens where, the paths, and the connections. For the running thread only.
class Fabric {
 public:
  explicit Fabric(Scheduler& scheduler) : scheduler_(scheduler) {}

  Path& path(HostId from, HostId to) { return paths_[{from, to}]; }
  bool is_partitioned(HostId a, HostId b) { return path(a, b).is_blocked || path(b, a).is_blocked; }
  Duration round_trip(HostId a, HostId b) { return path(a, b).speed.delay + path(b, a).speed.delay; }
  void heal();

  /// A port that has not been given out before.
  std::uint16_t next_port();
  void listen(const RpcAddress& address, Station& station);
  void stop_listening(const Station& station);
  /// Null if nobody listens there.
  Station* listener_at(const RpcAddress& address) const;
  /// The host that listens there, or did last.
  std::optional<HostId> host_at(const RpcAddress& address) const;

  void connect(Station& dialler, const RpcAddress& address, Station& acceptor);
  /// Resets the connections between two hosts.
  void cut(HostId a, HostId b);
  /// See `VirtualSocket::close_now`.
  void close_all_of(const Station& station, bool loses_output);
  bool has_work_under_way() const;

 private:
  struct End {
    const Station* station;
    HostId host;
    HostId far_host;
    std::shared_ptr<VirtualSocket> socket;
  };
  struct Binding {
    HostId host;
    Station* listener;
  };

  Scheduler& scheduler_;
  std::map<std::pair<HostId, HostId>, Path> paths_;
  std::unordered_map<RpcAddress, Binding> bindings_;
  std::uint32_t ports_given_ = 0;
  std::list<End> ends_;
  std::size_t sweep_at_ = 0;
};

}  // namespace rpcenv::sim
