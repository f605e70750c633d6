#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include <rpcenv/rpc_address.h>
#include <rpcenv/rpc_conf.h>

#include "os/child.h"

namespace program {

/// The executors that a driver starts as its children. Any thread may call it, but only the main thread `start`.
class LocalExecutors {
 public:
  struct Options {
    int count;
    std::optional<int> cores;  ///< By default they divide the CPU share.
    rpcenv::RpcAddress driver;
    rpcenv::RpcConf conf;  ///< The driver's, before fallbacks.
    bool insecure;
  };

  void start(const Options& options);
  /// Says how each ended that has done so since the last call.
  std::vector<std::string> reap();
  bool any_left() const;
  /// Does nothing unless `id` is one of these.
  void kill(const std::string& id);
  void signal_all(int number) const;
  /// Asks them all to stop, and waits a while before it kills them.
  void stop();

 private:
  mutable std::mutex mutex_;
  std::map<std::string, Child> children_;  // By executor id.
};

}  // namespace program
