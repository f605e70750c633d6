#pragma once

#include <memory>
#include <optional>

#include <rpcenv/rpc_conf.h>

#include "rpcenv/api/housekeeper.h"
#include "rpcenv/api/shutdown.h"
#include "rpcenv/endpoints/arrival_router.h"
#include "rpcenv/endpoints/endpoint_table.h"
#include "rpcenv/files/served_files.h"
#include "rpcenv/stats/status_server.h"
#include "rpcenv/verifier/snapshot.h"

namespace rpcenv::detail {

/// The parts of one env, wired together, and the order in which they start and stop. Only the public classes know it.
/// Refs, endpoints and call contexts keep it beyond its `RpcEnv`, with no threads left. Any thread may call it.
class EnvCore : public std::enable_shared_from_this<EnvCore> {
 public:
  static std::shared_ptr<EnvCore> start(const RpcConf& conf, std::shared_ptr<Platform> platform);

  static const std::shared_ptr<EnvCore>& of(const RpcEnv& env) { return env.core_; }

  EnvCore(const RpcConf& given, std::shared_ptr<Platform> platform);
  EnvCore(const EnvCore&) = delete;
  EnvCore& operator=(const EnvCore&) = delete;
  ~EnvCore() { loops_.stop(); }

  /// An `RpcEnv` whose destructor does not end this env.
  std::unique_ptr<RpcEnv> make_handle() { return std::unique_ptr<RpcEnv>(new RpcEnv(shared_from_this())); }

  const EnvState& state() const { return state_; }
  const Peer& self() const { return transport_.self(); }
  const std::optional<RpcAddress>& status_address() const { return status_address_; }
  Caller& caller() { return caller_; }
  ServedFiles& files() { return files_; }
  std::shared_ptr<const EndpointHost> endpoint_host() { return {shared_from_this(), &endpoint_host_}; }

  /// In a forked child the rest throw `env_stopped`.
  PeerTable& peers() { return unless_inherited(transport_.peers()); }
  EndpointTable& endpoints() { return unless_inherited(endpoints_); }
  DeadLetters& dead_letters() { return unless_inherited(dead_letters_); }
  EnvStats stats() const { return take_snapshot(unless_inherited(stats_sources_)); }

  /// Registers one of the library's endpoints on the internal loop, where no user's handler can hold it up.
  RpcEndpointRef add_own_endpoint(const std::string& name, std::shared_ptr<RpcEndpoint> endpoint) {
    return endpoints().add(name, std::move(endpoint), EndpointTable::Owner::library, loops_.internal());
  }
  /// The settings in effect, but without the thread counts that were chosen for this machine.
  RpcConf conf_for_workers() const;
  /// A name for the endpoint of a new worker group.
  std::string next_group_name();

  /// It gives up after `limit`.
  void shutdown(Duration limit = Duration::max());
  /// False if it has not ended within `limit`.
  bool await_termination(Duration limit = Duration::max());
  /// For a simulation: a shutdown in which nothing is flushed, and no handler or callback starts any more.
  void crash();

 private:
  template <typename Part>
  Part& unless_inherited(Part& part) const {
    state_.check_not_inherited();
    return part;
  }
  Transport make_transport();
  void start_services();
  void start_file_reader();
  void give_back_memory();
  void terminate();
  void end_at_exit();

  const std::shared_ptr<Platform> platform_;
  EnvState state_;
  const RpcConf conf_;
  const std::optional<int> given_dispatcher_threads_;
  const std::optional<int> given_io_threads_;
  std::atomic<int> groups_ = 0;
  Warnings warnings_;
  Warnings slow_warnings_;  // Separate from the warnings that remote connections can use up.
  MessageLoops loops_;
  Dispatcher<HostedEndpoint> dispatcher_;
  DeadLetters dead_letters_;
  DisconnectLog disconnects_;
  Transport transport_;
  Caller caller_;
  EndpointTable endpoints_;
  Watchdog watchdog_;
  const EndpointHost endpoint_host_;
  const StatsSources stats_sources_;
  ServedFiles files_;
  std::optional<StatusServer> status_server_;
  std::optional<RpcAddress> status_address_;
  Shutdown shutdown_{state_, caller_, endpoints_, transport_};
  const std::function<void()> end_at_exit_ = [this] { end_at_exit(); };
  Housekeeper housekeeper_{*platform_};
};

}  // namespace rpcenv::detail
