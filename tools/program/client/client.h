#pragma once

#include <chrono>
#include <string>
#include <vector>

#include <rpcenv/rpcenv.h>

#include "common/settings.h"

namespace program {

/// The env of a command that talks to one other env and ends, and the one deadline of all that it does there.
class Client {
 public:
  /// It may dial any of `targets`. Its shutdown flushes for at most `flush_time`.
  Client(const std::string& command, const std::vector<rpcenv::RpcAddress>& targets, std::chrono::nanoseconds timeout,
         const CommonOptions& common, std::chrono::nanoseconds flush_time = std::chrono::milliseconds(100));

  /// All of the timeout at first, and from then on what is left of it.
  std::chrono::nanoseconds time_left();

  rpcenv::RpcEnv env;

 private:
  const std::chrono::nanoseconds timeout_;
  std::optional<std::chrono::steady_clock::time_point> began_;
};

}  // namespace program
