#pragma once

#include <memory>

#include "rpcenv/sim/fabric.h"
#include "transport/network.h"
#include "transport/network_options.h"

namespace rpcenv::sim {

/// One env's part of the fabric: its port, its dials and its alarms. For the running thread only.
class VirtualNetwork final : public Network {
 public:
  /// It listens at its bind address and, on `advertised_port` unless that is 0, at the host name of `station`.
  /// Throws `io_error` if the port is taken.
  VirtualNetwork(Scheduler& scheduler, Fabric& fabric, Station station, const NetworkOptions& options,
                 int advertised_port);

  std::uint16_t port() const override { return port_; }
  void start(PeerTable& table) override;
  void dial(const RpcAddress& address) override;
  std::unique_ptr<Alarm> make_alarm(std::function<void()> ring) override;
  void stop_listening() override { fabric_.stop_listening(station_); }
  void stop() override { end(false); }

  /// Stops at once, and loses what is under way from here.
  void crash() { end(true); }

 private:
  void try_to_connect(const RpcAddress& address, TimePoint deadline);
  void fail_dial(const RpcAddress& address, std::string_view cause);
  void dial_on_at(TimePoint time, std::function<void()> step);
  void end(bool loses_output);

  Scheduler& scheduler_;
  Fabric& fabric_;
  Station station_;
  const Duration connect_timeout_;
  std::uint16_t port_ = 0;
  std::vector<RpcAddress> addresses_;
  bool has_ended_ = false;
};

}  // namespace rpcenv::sim
