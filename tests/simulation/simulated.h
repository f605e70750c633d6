#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <rpcenv/sim.h>

#include "tests/support/probe.h"

namespace test {

namespace sim = rpcenv::sim;

/// A cluster with a server, which has a probe, and a client-mode env that has looked that up.
class Simulated : public testing::Test {
 protected:
  explicit Simulated(RpcConf conf = {}, const sim::Options& options = {.logs_warnings = false});
  ~Simulated() override;

  /// Registers a thread-safe endpoint with one handler, for the ask `name`.
  static RpcEndpointRef serve(RpcEnv& env, const std::string& name, std::function<void(const Call&)> handler);
  /// The text of the `sim::Error` that `action` throws.
  static std::string trouble_of(const std::function<void()>& action);
  /// The simulated time since the client's look-up.
  std::chrono::nanoseconds elapsed() const { return cluster.now() - began; }

  sim::Cluster cluster;
  RpcEnv& server;
  RpcEnv& client;
  Probe probe{server};
  const RpcEndpointRef local = probe.start();
  const RpcEndpointRef remote = client.setup_endpoint_ref("spark://probe@server:7077");
  const std::chrono::steady_clock::time_point began = cluster.now();
};

}  // namespace test
