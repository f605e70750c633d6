// What it costs others that a worker or a blocked caller reads for itself.
#include <atomic>
#include <cmath>
#include <list>
#include <thread>

#include "tests/benchmarks/harness.h"
#include "tests/support/folder.h"
#include "tests/support/sockets.h"

namespace bench {
namespace {

using rpcenv::RpcEnv;

constexpr int callers = 16;

// Each thread blocks for one ask after another. Returns how many they make a second, between the two times.
double rate_of_callers(int port, int threads, Clock::time_point start, Clock::time_point end) {
  RpcEnv env({.client_mode = true});
  const auto ref = find(env, port, "echo");
  std::atomic<std::size_t> asks = 0;
  {
    std::list<std::jthread> all;
    while (std::ssize(all) < threads) {
      all.emplace_back([&] {
        while (Clock::now() < start) ask_echo(ref);
        std::size_t own = 0;
        for (; Clock::now() < end; ++own) ask_echo(ref);
        asks += own;
      });
    }
  }
  return static_cast<double>(asks) / Seconds(end - start).count();
}

double rate_of_processes(int port, int processes, int threads) {
  const test::Folder folder;
  const Clock::time_point start = Clock::now() + 500ms;
  std::list<Forked> all;
  for (int i = 0; i < processes; ++i)
    all.emplace_back(
        [&] { folder.write(std::to_string(i), std::to_string(rate_of_callers(port, threads, start, start + 1s))); });
  double rate = 0;
  for (int i = 0; Forked & process : all) {
    if (!process.wait()) throw std::runtime_error("a client failed");
    rate += std::stod(folder.read(std::to_string(i++)));
  }
  return rate;
}

}  // namespace

bool beside_blocking_handlers() {
  const test::Port port;
  const Forked server([&] {
    RpcEnv env({.port = port.number()});
    serve(env, "echo");
    serve(env, "blocker", {}, [count = 0](const Request& /*request*/, const Call& call) mutable {
      if (++count % 100 == 0) std::this_thread::sleep_for(5ms);
      call.reply("");
    });
    stay();
  });
  const Forked blocked([&] {
    RpcEnv env({.client_mode = true});
    for (const auto ref = find(env, port.number(), "blocker");;) ref.ask_sync(rpcenv::make_bytes("work", ""));
  });
  RpcEnv env({.client_mode = true});
  const auto ref = find(env, port.number(), "echo");
  // With pauses, since asks back to back would mostly fall between the blocks, and so hide them.
  std::vector<double> times(3000);
  for (double& time : times) {
    std::this_thread::sleep_for(1ms);
    const Clock::time_point began = Clock::now();
    ask_echo(ref);
    time = seconds_since(began) * 1e3;
  }
  const double p99 = percentile(times, 99);
  return report("beside handlers that block", p99 < 2, "p50 ", percentile(times, 50), " ms, p99 ", p99, " ms");
}

bool many_callers() {
  const test::Port port;
  const Forked server([&] {
    RpcEnv env({.port = port.number()});
    serve(env, "echo");
    stay();
  });
  std::vector<double> together;
  std::vector<double> apart;
  for (int round = 0; round < rounds; ++round) {
    together.push_back(rate_of_processes(port.number(), 1, callers));
    apart.push_back(rate_of_processes(port.number(), callers, 1));
  }
  const double rate = percentile(together, 50);
  const double fan_in = percentile(apart, 50);
  return report("16 callers on one connection", rate >= fan_in, std::lround(rate), "/s, ", rate / fan_in,
                " times the rate of 16 processes");
}

}  // namespace bench
