#include <csignal>
#include <iostream>

#include <rpcenv/rpcenv.h>

struct Service : rpcenv::ThreadSafeRpcEndpoint {
  using ThreadSafeRpcEndpoint::ThreadSafeRpcEndpoint;
  void on_stop() override { std::cout << "saved\n"; }
};

int main() try {
  // Before the env, whose threads take this thread's mask.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  sigaddset(&stop_signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  rpcenv::RpcEnv env({.name = "service"});
  std::cout << env.setup_endpoint("service", std::make_shared<Service>(env)) << std::endl;

  int received = 0;
  sigwait(&stop_signals, &received);
  env.shutdown();  // The backlog is handled, on_stop runs, and peers see a clean exit.
  env.await_termination();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
