// The loads of `rpcenv bench`, beside a bare TCP echo, on free cores and on busy ones.
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <list>
#include <thread>

#include "tests/benchmarks/harness.h"
#include "tests/support/folder.h"
#include "tests/support/sockets.h"
#include "tests/support/waiting.h"

namespace bench {
namespace {

using rpcenv::RpcEnv;

struct Speed {
  double per_second;
  double p50_us;
  double p99_us;
  double cpu_us;  // Of both processes, for each message.
};

std::ostream& operator<<(std::ostream& out, const Speed& speed) {
  return out << std::lround(speed.per_second) << "/s, p50 " << speed.p50_us << " us, p99 " << speed.p99_us
             << " us, CPU " << speed.cpu_us << " us";
}

// Each in turn, several times. Gives the median round of each.
std::vector<Speed> compare(const std::vector<std::function<Speed()>>& loads) {
  std::vector<std::vector<Speed>> all(loads.size());
  for (std::size_t turn = 0; turn < rounds * loads.size(); ++turn)
    all[turn % loads.size()].push_back(loads[turn % loads.size()]());
  std::vector<Speed> medians;
  for (std::vector<Speed>& results : all) {
    std::ranges::sort(results, {}, &Speed::per_second);
    medians.push_back(results[rounds / 2]);
  }
  return medians;
}

// Of this process and of its children that have ended.
double cpu_seconds() {
  double total = 0;
  for (const auto who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
    rusage usage{};
    ::getrusage(who, &usage);
    for (const timeval& time : {usage.ru_utime, usage.ru_stime})
      total += Seconds(time.tv_sec * 1s + time.tv_usec * 1us).count();
  }
  return total;
}

Speed one_at_a_time(const std::function<void()>& call, pid_t server = 0) {
  const auto cpu = [&] { return cpu_seconds() + (server == 0 ? 0 : usage_of(server).cpu_seconds); };
  for (const auto end = Clock::now() + 500ms; Clock::now() < end;) call();
  const double cpu_before = cpu();
  std::vector<double> times;
  const Clock::time_point start = Clock::now();
  for (Clock::time_point began = start; began < start + 1s;) {
    call();
    const Clock::time_point before = std::exchange(began, Clock::now());
    times.push_back(Seconds(began - before).count() * 1e6);
  }
  const auto count = static_cast<double>(times.size());
  const Speed speed{count / seconds_since(start), 0, 0, (cpu() - cpu_before) * 1e6 / count};
  return {speed.per_second, percentile(times, 50), percentile(times, 99), speed.cpu_us};
}

Speed tcp_echo(std::size_t bytes) {
  const test::Port port;
  port.listen();
  const std::string sent = test::patterned_bytes(bytes);
  std::string received(bytes, '\0');
  const auto receive = [&](const test::Socket& socket) {
    return ::recv(socket.descriptor(), received.data(), bytes, MSG_WAITALL) > 0;
  };
  const Forked server([&] {
    for (const test::Socket socket = port.accept(); receive(socket);) socket.write(received);
  });
  const test::Socket socket(port.number());
  const auto echo = [&] {
    if (!socket.write(sent) || !receive(socket) || received != sent) throw std::runtime_error("the echo differs");
  };
  return one_at_a_time(echo, server.id());
}

// `load` is "ask|send BYTES WINDOW". The CPU time is shared among the messages of the warm-up too, at the same rate.
Speed program(const std::string& load, const std::string& prefix = "") {
  const test::Folder folder;
  const test::Port port;
  const std::string number = std::to_string(port.number());
  const double cpu_before = cpu_seconds();
  time_of("cd " + folder.path().native() + "; " + prefix + "mkfifo ready; (read -r _ < ready; rpcenv bench load " +
          number + ' ' + load + " 1 > result; :) | rpcenv bench serve " + number + " > ready");
  const std::string json = folder.read("result");
  const auto field = [&](const std::string& name) { return std::stod(json.substr(json.find(name) + name.size() + 2)); };
  const double rate = field("ops_per_s");
  return {rate, field("p50_us"), field("p99_us"), (cpu_seconds() - cpu_before) * 1e6 / (1.5 * rate)};
}

template <typename Endpoint>
rpcenv::RpcEndpointRef serve_echo(RpcEnv& env) {
  const auto endpoint = std::make_shared<Endpoint>(env);
  endpoint->receive_and_reply("echo", [](const Request& request, const Call& call) { call.reply(data_of(request)); });
  return env.setup_endpoint("echo", endpoint);
}

template <typename Endpoint>
Speed remote_asks() {
  const test::Port port;
  const Forked server([&] {
    RpcEnv env({.port = port.number()});
    serve_echo<Endpoint>(env);
    stay();
  });
  RpcEnv env({.client_mode = true});
  return one_at_a_time([ref = find(env, port.number(), "echo")] { ask_echo(ref); }, server.id());
}

template <typename Endpoint>
Speed local_asks() {
  RpcEnv env;
  return one_at_a_time([ref = serve_echo<Endpoint>(env)] { ask_echo(ref); });
}

double cpu_at_100_a_second(rpcenv::RpcConf::Duration poll_time) {
  const test::Port port;
  const Forked server([&] {
    RpcEnv env({.port = port.number(), .poll_time = poll_time});
    serve(env, "echo");
    stay();
  });
  RpcEnv env({.client_mode = true, .poll_time = poll_time});
  const auto ref = find(env, port.number(), "echo");
  const auto cpu = [&] { return usage_of(server.id()).cpu_seconds + usage_of(::getpid()).cpu_seconds; };
  const double before = cpu();
  for (int i = 0; i < 200; ++i, std::this_thread::sleep_for(10ms)) ask_echo(ref);
  return cpu() - before;
}

}  // namespace

bool speed() {
  const std::string with_secret = "export RPCENV_SECRET=$(rpcenv secret); ";
  struct Load {
    std::string name;
    std::string arguments;
    std::size_t bytes;
  };
  for (const Load& load : {Load{"ask-1", "ask 64 1", 64}, Load{"ask-64", "ask 64 64", 64},
                           Load{"send", "send 64 10000", 64}, Load{"ask-1MiB", "ask 1048576 1", mib}}) {
    const auto speeds = compare({[&] { return tcp_echo(load.bytes); }, [&] { return program(load.arguments); },
                                 [&] { return program(load.arguments, with_secret); }});
    show(load.name, speeds[1], "; ", speeds[1].per_second / speeds[0].per_second, " times the echo's rate");
    show("  with a secret", speeds[2], "; ", speeds[2].per_second / speeds[1].per_second, " times the open rate");
    show("  bare TCP echo, one at a time", speeds[0]);
  }
  return true;
}

bool other_paths() {
  using Shared = rpcenv::ThreadSafeRpcEndpoint;
  using Dedicated = rpcenv::IsolatedThreadSafeRpcEndpoint;
  const auto speeds = compare({remote_asks<Shared>, remote_asks<Dedicated>, local_asks<Shared>, local_asks<Dedicated>});
  for (std::size_t i = 0;
       const char* name : {"ask-1, shared loop", "  dedicated loop", "  local", "  local, dedicated loop"}) {
    show(name, speeds[i], "; ", speeds[i].p50_us / speeds[0].p50_us, " times the first p50");
    ++i;
  }
  return true;
}

bool busy_cores() {
  const auto measure = [](std::string_view name) {
    const auto speeds = compare({[] { return tcp_echo(64); }, [] { return program("ask 64 1"); }});
    show(name, speeds[1], "; ", speeds[1].p50_us / speeds[0].p50_us, " times the echo's p50");
  };
  {
    std::list<Forked> hogs;
    while (std::ssize(hogs) < rpcenv::usable_cores()) hogs.emplace_back([] { become("while :; do :; done"); });
    measure("ask-1, every core busy");
  }
  cpu_set_t one{};
  CPU_SET(::sched_getcpu(), &one);
  ::sched_setaffinity(0, sizeof one, &one);
  measure("ask-1, both ends on one CPU");
  return true;
}

bool sparse_traffic() {
  std::vector<double> ratios(rounds);
  for (double& ratio : ratios) ratio = cpu_at_100_a_second(rpcenv::RpcConf().poll_time) / cpu_at_100_a_second({});
  const double ratio = percentile(ratios, 50);
  return report("100 asks a second", ratio <= 1.2, ratio, " times the CPU with polling off");
}

bool idle_env() {
  const Forked server([] {
    RpcEnv env;
    serve(env, "echo");
    stay();
  });
  std::this_thread::sleep_for(1s);
  const double before = usage_of(server.id()).wake_ups;
  std::this_thread::sleep_for(30s);
  const double wake_ups = usage_of(server.id()).wake_ups - before;
  return report("an env with no peers", wake_ups == 0, wake_ups, " wake-ups in 30 s");
}

}  // namespace bench
