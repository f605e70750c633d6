#pragma once

#include <memory>
#include <string>

#include "rpcenv/platform/platform.h"
#include "rpcenv/sim/virtual_network.h"
#include "rpcenv/sim/virtual_runtime.h"
#include "rpcenv/sim/world.h"

namespace rpcenv::sim {

/// What one simulated env runs on. For the running thread only.
class VirtualPlatform final : public detail::Platform,
                              private detail::Tracer,
                              public std::enable_shared_from_this<VirtualPlatform> {
 public:
  /// `conf` is resolved, and the trace calls the env `name`.
  VirtualPlatform(std::shared_ptr<World> world, HostId host, std::string name, const RpcConf& conf);
  ~VirtualPlatform() override;

  Process& process() { return process_; }
  /// These two while its env lives.
  std::uint16_t port() const { return network_->port(); }
  /// Nothing more of the env reaches the network, or the trace.
  void crash();

  std::shared_ptr<Runtime> runtime() override { return {shared_from_this(), &runtime_}; }
  std::unique_ptr<Network> open_network(const NetworkOptions& options, Network::Warn warn) override;
  boost::asio::execution_context& asio_context() override;
  void run_late(detail::Task work) override;
  std::string_view machine() const override { return {}; }
  bool trims_memory() const override { return false; }
  Tracer* tracer() override { return this; }

 private:
  struct AsioContext;

  void on_request(const Request& request) override;
  void on_reply(const Peer& sender, std::string_view endpoint, std::size_t bytes) override;
  void on_note(std::string_view text) override;
  void on_warning(std::string_view text) override;

  void look_for_real_timers();

  const std::shared_ptr<World> world_;
  Process process_;
  VirtualRuntime runtime_{world_->scheduler, &process_};
  const Station station_;
  const int advertised_port_;
  VirtualNetwork* network_ = nullptr;
  bool has_crashed_ = false;
  std::unique_ptr<AsioContext> asio_;
};

}  // namespace rpcenv::sim
