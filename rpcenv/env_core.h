#pragma once

#include <memory>

#include <rpcenv/rpc_conf.h>

#include "rpcenv/caller.h"
#include "rpcenv/endpoint_table.h"
#include "rpcenv/fork_guard.h"
#include "rpcenv/housekeeper.h"
#include "rpcenv/mailroom.h"
#include "rpcenv/served_files.h"
#include "rpcenv/status/status_server.h"
#include "rpcenv/status/watchdog.h"
#include "transport/transport.h"

namespace rpcenv::detail {

/// The parts of one env, wired together, and the order in which they start and stop. Refs and endpoints keep it beyond
/// its `RpcEnv`, with no threads left. Any thread may call it.
class EnvCore : public std::enable_shared_from_this<EnvCore> {
 public:
  static std::shared_ptr<EnvCore> start(const RpcConf& conf);

  explicit EnvCore(RpcConf resolved);
  EnvCore(const EnvCore&) = delete;
  EnvCore& operator=(const EnvCore&) = delete;

  bool is_inherited() const noexcept { return fork_guard_.is_inherited(); }
  void check_not_inherited() const { fork_guard_.check(); }
  const RpcConf& conf() const { return conf_; }
  const Peer& self() const { return transport_.self(); }

  /// In a forked child these four throw `env_stopped`.
  Mailroom& mailroom() { return checked(*mailroom_); }
  PeerTable& peers() { return checked(transport_.peers()); }
  EndpointTable& endpoints() { return checked(endpoints_); }
  Caller& caller() { return checked(caller_); }

  ServedFiles& files() { return files_; }
  Watchdog& watchdog() { return watchdog_; }
  const TransportContext& transport_context() { return transport_.context(); }
  TimePoint started() const { return started_; }
  const std::optional<RpcAddress>& status_address() const { return status_address_; }

  /// Starts a call that a user can cancel.
  void start(CallRequest request, CompletionPtr completion);
  void start_reply(const std::shared_ptr<IncomingCall>& call, BodyPtr reply, CompletionPtr completion);

  void shutdown();
  void await_termination();

 private:
  template <typename Part>
  Part& checked(Part& part) const {
    check_not_inherited();
    return part;
  }
  void start_file_reader();
  void start_status_server(std::uint16_t port);
  void give_back_memory();
  void fail_all_calls();
  void terminate();

  const ForkGuard fork_guard_;
  const RpcConf conf_;
  const TimePoint started_ = now();
  const std::shared_ptr<Mailroom> mailroom_;
  Transport transport_;
  EndpointTable endpoints_;
  Caller caller_;
  ServedFiles files_;
  Warnings slow_warnings_;  // Apart from those that strangers can use up.
  Watchdog watchdog_;
  std::optional<StatusServer> status_server_;
  std::optional<RpcAddress> status_address_;

  Housekeeper housekeeper_;
};

}  // namespace rpcenv::detail
