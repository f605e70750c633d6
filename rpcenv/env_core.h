#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include <rpcenv/rpc_conf.h>

#include "rpcenv/caller.h"
#include "rpcenv/endpoint_table.h"
#include "rpcenv/mailroom.h"
#include "rpcenv/served_files.h"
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
  ~EnvCore();

  const RpcConf& conf() const { return conf_; }
  Mailroom& mailroom() { return *mailroom_; }
  PeerTable& peers() { return transport_.peers(); }
  EndpointTable& endpoints() { return endpoints_; }
  Caller& caller() { return caller_; }
  ServedFiles& files() { return files_; }

  /// Starts a call that a user can cancel.
  void start(CallRequest request, CompletionPtr completion);
  EnvStats stats();

  void shutdown();
  void await_termination();

 private:
  void start_file_reader();
  void terminate();

  const RpcConf conf_;
  const std::shared_ptr<Mailroom> mailroom_;
  Transport transport_;
  EndpointTable endpoints_;
  Caller caller_;
  ServedFiles files_;

  std::mutex mutex_;
  std::condition_variable terminated_changed_;
  std::thread terminator_;  // So that `shutdown` need not block.
  bool is_terminated_ = false;
};

}  // namespace rpcenv::detail
