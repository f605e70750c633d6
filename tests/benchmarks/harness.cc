#include "tests/benchmarks/harness.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "tests/support/folder.h"

namespace bench {
namespace {

double field(const std::string& text, const std::string& name) {
  const std::size_t place = text.find('\n' + name + ':');
  return std::stod(text.substr(place).substr(name.size() + 2));
}

}  // namespace

double field_of(pid_t process, const std::string& name) {
  return field(test::read_file("/proc/" + std::to_string(process) + "/status"), name);
}

Usage usage_of(pid_t process) {
  namespace fs = std::filesystem;
  const fs::path root = "/proc/" + std::to_string(process);
  const std::string status = test::read_file(root / "status");
  Usage usage{field(status, "VmRSS") / 1024,
              field(status, "VmHWM") / 1024,
              field(status, "Threads"),
              static_cast<double>(std::distance(fs::directory_iterator(root / "fd"), {})),
              0,
              0};
  clockid_t clock{};
  timespec used{};
  if (::clock_getcpuclockid(process, &clock) == 0) ::clock_gettime(clock, &used);
  usage.cpu_seconds = Seconds(std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec)).count();
  for (const auto& thread : fs::directory_iterator(root / "task")) {
    if (const std::string text = test::read_file(thread.path() / "status"); !text.empty())
      usage.wake_ups += field(text, "voluntary_ctxt_switches");
  }
  return usage;
}

rpcenv::RpcEndpointRef serve(rpcenv::RpcEnv& env, const std::string& name, std::function<void(const Request&)> work,
                             Handler ask) {
  const auto endpoint = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
  endpoint->receive_and_reply("echo", [](const Request& request, const Call& call) { call.reply(data_of(request)); });
  if (work) endpoint->receive("work", std::move(work));
  if (ask) endpoint->receive_and_reply("work", std::move(ask));
  return env.setup_endpoint(name, endpoint);
}

rpcenv::RpcEndpointRef find(rpcenv::RpcEnv& env, int port, const std::string& name) {
  return env.setup_endpoint_ref(rpcenv::RpcAddress("127.0.0.1", port), name, rpcenv::AskOptions().wait_for_peer());
}

void ask_echo(const rpcenv::RpcEndpointRef& ref) {
  static const std::string data(64, 'x');
  if (data_of(ref.ask_sync(rpcenv::make_bytes("echo", data))) != data) throw std::runtime_error("the reply differs");
}

void become(const std::string& command) {
  const std::string script = R"(PATH="$0:$PATH"; )" + command;
  ::execl("/bin/sh", "sh", "-c", script.c_str(), RPCENV_PROGRAM_DIR, nullptr);
  throw std::runtime_error("cannot start sh");
}

double time_of(const std::string& command) {
  const Clock::time_point start = Clock::now();
  if (!Forked([&] { become(command); }).wait()) throw std::runtime_error("this failed: " + command);
  return seconds_since(start);
}

void stay() {
  for (;;) ::pause();
}

double percentile(std::vector<double> values, std::size_t rank) {
  std::ranges::sort(values);
  return values.at((values.size() - 1) * rank / 100);
}

}  // namespace bench
