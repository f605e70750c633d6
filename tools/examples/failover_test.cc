#include "failover.h"

#include <iostream>

#include <rpcenv/sim.h>

using namespace std::chrono_literals;
using failover::Master;
using failover::Worker;

void scenario(rpcenv::sim::Cluster& cluster) {
  const std::string masters = "spark://master@first:7077,second:7077";
  std::shared_ptr<Master> primary;
  std::shared_ptr<Master> standby;

  // A setup function runs again, for the new env, at each restart.
  const auto& first = cluster.start({.name = "first", .host = "first", .port = 7077}, [&](rpcenv::RpcEnv& env) {
    env.setup_endpoint("master", primary = std::make_shared<Master>(env));
  });
  cluster.start({.name = "second", .host = "second", .port = 7077}, [&](rpcenv::RpcEnv& env) {
    env.setup_endpoint("master", standby = std::make_shared<Master>(env, "spark://master@first:7077"));
  });
  for (const char* name : {"a", "b", "c"}) {
    cluster.start({.name = name, .client_mode = true},
                  [&](rpcenv::RpcEnv& env) { env.setup_endpoint("worker", std::make_shared<Worker>(env, masters)); });
  }
  cluster.run_until([&] { return primary->workers() == 3; }, 2s);

  cluster.crash(first);
  cluster.run_until([&] { return standby->workers() == 3; }, 10s);
  cluster.restart(first);

  cluster.start_random_faults();
  cluster.run_for(2min);
  cluster.stop_random_faults();
  cluster.run_until([&] { return primary->workers() == 3 && standby->workers() == 0; }, 1min);
}

int main() try {
  rpcenv::sim::run_seeds(scenario, {.count = 20});
  std::cout << "the workers always find their master\n";
} catch (const std::exception&) {
  return 1;  // run_seeds has said why.
}
