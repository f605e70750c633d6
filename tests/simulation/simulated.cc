#include "tests/simulation/simulated.h"

namespace test {
namespace {

RpcConf as(RpcConf conf, const std::string& name) {
  conf.name = conf.host = name;
  conf.port = 7077;
  conf.client_mode = name == "client";
  return conf;
}

}  // namespace

Simulated::Simulated(RpcConf conf, const sim::Options& options)
    : cluster(1, options),
      server(cluster.start(as(conf, "server"))),
      client(cluster.start(as(std::move(conf), "client"))) {}

// The probe waits for its stop on the real clock, so the cluster must have got that far.
Simulated::~Simulated() {
  cluster.crash(server);
  cluster.crash(client);
  server.await_termination();
}

RpcEndpointRef Simulated::serve(RpcEnv& env, const std::string& name, std::function<void(const Call&)> handler) {
  const auto endpoint = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
  endpoint->receive_and_reply(
      name, [handler = std::move(handler)](const Message<Bytes>& /*request*/, const Call& call) { handler(call); });
  return env.setup_endpoint(name, endpoint);
}

std::string Simulated::trouble_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const sim::Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

}  // namespace test
