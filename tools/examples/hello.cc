#include <iostream>

#include <rpcenv/rpcenv.h>

int main() try {
  rpcenv::RpcEnv server({.name = "server"});  // Listens on 127.0.0.1, at a free port.
  auto greeter = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(server);
  greeter->receive_and_reply("greet", [](const auto& request, const auto& call) {
    call.reply("Hello, " + std::string(data_of(request)) + "!");
  });
  server.setup_endpoint("greeter", greeter);

  rpcenv::RpcEnv client({.name = "client", .client_mode = true});  // Usually in another process.
  auto ref = client.setup_endpoint_ref(*server.address(), "greeter");
  auto reply = ref.ask_sync(rpcenv::make_bytes("greet", "world"));
  std::cout << data_of(reply) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
