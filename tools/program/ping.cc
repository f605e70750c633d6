// `rpcenv ping`.
#include <iomanip>
#include <iostream>

#include <rpcenv/rpcenv.h>

#include "commands.h"
#include "console.h"

namespace program {

int run_ping(const rpcenv::RpcAddress& address, std::chrono::nanoseconds timeout, const CommonOptions& common) {
  const rpcenv::RpcConf conf =
      common.load({.name = "ping", .client_mode = true, .shutdown_timeout = std::chrono::milliseconds(100)}).resolved();
  common.check_safe(conf, address.host(), CommonOptions::Verify::server);
  rpcenv::RpcEnv env(conf);
  const auto [peer, round_trip] = env.ping(address, timeout);
  std::cout << printable(peer.name()) << " at " << address << ": rpcenv " << printable(peer.version())
            << ", round trip " << std::fixed << std::setprecision(3)
            << std::chrono::duration<double, std::milli>(round_trip).count() << " ms\n";
  return 0;
}

}  // namespace program
