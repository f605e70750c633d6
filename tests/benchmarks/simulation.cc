// How fast simulated time passes.
#include <rpcenv/sim.h>

#include "tests/benchmarks/harness.h"

namespace bench {

bool simulated_hour() {
  const Clock::time_point start = Clock::now();
  int replies = 0;
  rpcenv::sim::Cluster cluster(1);
  serve(cluster.start({.name = "master", .port = 7077}), "master");
  for (int i = 0; i < 10; ++i) {
    rpcenv::RpcEnv& env = cluster.start({.name = "worker", .client_mode = true});
    const auto worker = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
    worker->every(1s, [&replies, master = find(env, 7077, "master")] {
      master.ask(rpcenv::make_bytes("echo", ""),
                 [&](const std::exception_ptr& error, const Request&) { replies += error ? 0 : 1; });
    });
    env.setup_endpoint("worker", worker);
  }
  cluster.run_for(1h + 500ms);
  const double speed = Seconds(1h).count() / seconds_since(start);
  return report("simulated hour", speed > 360 && replies == 36'000, replies, " heartbeats of 10 envs, at ", speed,
                " times the real clock");
}

}  // namespace bench
