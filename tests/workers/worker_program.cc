// The workers of the tests, and a driver for them to kill.
// usage: worker_program FOLDER MODE [ARGUMENT...]. As a driver, its arguments are its workers' mode, and an ssh
// command.
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <iostream>

#include <rpcenv/workers.h>

#include "tests/support/test.capnp.h"

namespace {

using Strings = std::vector<std::string>;

class Store final : public rpcenv::ThreadSafeRpcEndpoint {
 public:
  Store(rpcenv::RpcEnv& env, const Strings& arguments) : ThreadSafeRpcEndpoint(env), folder_(arguments.at(1)) {
    receive_and_reply("echo", [](const auto& request, const auto& call) { call.reply(data_of(request)); });
    receive_and_reply("argument", [arguments](const auto& request, const auto& call) {
      call.reply(arguments.at(std::stoul(std::string(data_of(request)))));
    });
    receive_and_reply("fetch", [&env](const auto& request, const auto& call) {
      std::string text(100, '\0');
      text.resize(env.open_channel(data_of(request)).read(std::as_writable_bytes(std::span(text))));
      call.reply(text);
    });
    receive_and_reply<test::Introduce>([&env](const auto& request, const auto& call) {
      env.ref(request->getRef()).ask_sync(rpcenv::make_bytes("echo", ""));
      call.reply();
    });
    receive("cut", [](const auto& /*request*/) {
      for (int descriptor = 0; descriptor < 100; ++descriptor) {
        sockaddr_storage peer{};
        socklen_t size = sizeof peer;
        if (::getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &size) == 0 && peer.ss_family == AF_INET)
          ::shutdown(descriptor, SHUT_RDWR);
      }
    });
    receive("print", [](const auto& request) { std::cout << data_of(request); });
  }

  void on_stop() override { std::ofstream(folder_ + "/stopped", std::ios::app) << ::getpid() << '\n'; }

 private:
  const std::string folder_;
};

void drive(const Strings& arguments) {
  const rpcenv::Command program{"", arguments.at(1), arguments.at(3)};
  rpcenv::RpcEnv driver({.name = "driver", .secret = rpcenv::make_secret()});
  rpcenv::WorkerOptions options{.max_failures = 1};
  options.on_joined = [](const rpcenv::Worker& worker) {
    for (int i = 0; i < 300; ++i) worker.ref("store").send(rpcenv::make_bytes("print", std::string(100, 'x')));
    worker.ref("store").send(rpcenv::make_bytes("print", "\nthe end\n"));
    std::cout << worker.pid() << std::endl;
  };
  options.on_given_up = [](std::size_t /*index*/, const rpcenv::RpcError& why) {
    std::cout << why.what() << std::endl;
  };
  if (arguments.at(3) == "prints") options.join_timeout = std::chrono::seconds(3);
  const rpcenv::WorkerGroup workers(
      driver,
      arguments.size() > 4 ? rpcenv::launch_ssh({"a", "b"}, program, arguments[4]) : rpcenv::launch_local(2, program),
      options);
  driver.await_termination();
}

[[noreturn]] void hang(bool prints) {
  std::cerr << "waiting for a licence\n";
  for (;;) prints ? void(std::cout << "and so on") : void(::pause());
}

}  // namespace

int main(int argc, char** argv) try {
  const Strings arguments(argv, argv + argc);
  const std::string& mode = arguments.at(2);
  if (mode == "hangs" || mode == "prints") hang(mode == "prints");
  if (mode != "driver") {
    rpcenv::run_if_worker([&](rpcenv::RpcEnv& env, const rpcenv::WorkerInfo& /*me*/) {
      if (mode == "throws") throw std::runtime_error("no disk");
      if (mode == "crashes") std::cerr << "last words", std::raise(SIGUSR1);
      if (mode == "stalls") hang(false);
      // It leaves a child, which names the folder.
      std::ignore =
          std::system(("sh -c 'sleep 300; :' " + arguments.at(1) + " &").c_str());  // NOLINT(concurrency-mt-unsafe)
      env.setup_endpoint("store", std::make_shared<Store>(env, arguments));
    });
  }
  drive(arguments);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
