// permissions SETTINGS_FILE prints the URL of an endpoint that only one certificate's owner may use.
#include <iostream>

#include <rpcenv/rpcenv.h>

void guard_admin(rpcenv::InterceptedCall& call) {
  if (call.is_incoming && call.endpoint == "admin" && call.sender.subject() != "CN=operator")
    throw std::runtime_error(call.sender.subject() + " may not use admin");
}

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: permissions SETTINGS_FILE");
  rpcenv::RpcConf conf{.interceptors = {guard_admin}};
  conf.load(argv[1]);
  rpcenv::RpcEnv env(conf);
  const auto admin = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
  admin->receive_and_reply("drain", [&](const auto& /*request*/, const auto& call) {
    call.reply("draining");
    env.shutdown();
  });
  std::cout << env.setup_endpoint("admin", admin) << std::endl;
  env.await_termination();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
