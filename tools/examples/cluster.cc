#include <iostream>

#include <rpcenv/workers.h>

void serve(rpcenv::RpcEnv& env, const rpcenv::WorkerInfo& me) {
  auto greeter = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
  greeter->receive_and_reply("greet", [index = me.index](const auto& request, const auto& call) {
    call.reply("Hello, " + std::string(data_of(request)) + ", from worker " + std::to_string(index));
  });
  env.setup_endpoint("greeter", greeter);
}

int main() try {
  rpcenv::run_if_worker(serve);  // In a worker this serves, and never returns.

  rpcenv::RpcEnv driver({.name = "driver", .secret = rpcenv::make_secret()});
  rpcenv::WorkerGroup workers(driver, rpcenv::launch_local(2));  // Or launch_ssh({"first", "second"}).
  workers.wait_sync(2);
  for (const rpcenv::Worker& worker : workers.members())
    std::cout << data_of(worker.ref("greeter").ask_sync(rpcenv::make_bytes("greet", "world"))) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
