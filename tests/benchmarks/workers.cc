// What a group costs beyond starting its processes.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rpcenv/sim.h>
#include <rpcenv/workers.h>

#include "tests/benchmarks/harness.h"

namespace bench {
namespace {

constexpr std::size_t group_size = 100;

// All are started before the first is reaped, so they use every core.
double time_to_start_and_reap() {
  std::array<std::string, 2> words{"/proc/self/exe", std::string(exit_at_once)};
  const std::array<char*, 3> arguments{words[0].data(), words[1].data(), nullptr};
  const Clock::time_point start = Clock::now();
  for (std::size_t i = 0; i < group_size; ++i) {
    if (::posix_spawn(nullptr, arguments[0], nullptr, nullptr, arguments.data(), environ) != 0)
      throw std::runtime_error("cannot start a process");
  }
  for (std::size_t i = 0; i < group_size; ++i) ::wait(nullptr);
  return seconds_since(start);
}

struct Joined {
  double seconds;
  double threads;
};

Joined launch_and_wait(std::size_t count, const std::string& secret) {
  rpcenv::RpcEnv driver({.secret = secret});
  const Clock::time_point start = Clock::now();
  const rpcenv::WorkerGroup group(driver, rpcenv::launch_local(count));
  group.wait_sync(count);
  return {seconds_since(start), usage_of(::getpid()).threads};
}

}  // namespace

bool worker_launches() {
  std::vector<double> bare;
  std::vector<double> ratios;
  std::vector<double> secured;
  double threads = 0;
  for (int round = 0; round < rounds; ++round) {
    bare.push_back(time_to_start_and_reap());
    const Joined joined = launch_and_wait(group_size, "");
    ratios.push_back(joined.seconds / bare.back());
    secured.push_back(launch_and_wait(group_size, rpcenv::make_secret()).seconds / bare.back());
    threads = std::max(threads, joined.threads);
  }
  const double ratio = percentile(ratios, 50);
  const bool is_quick = report("100 workers join", ratio <= 3, ratio, " times the ", 1000 * percentile(bare, 50),
                               " ms to start and reap them; ", percentile(secured, 50), " with a secret");
  const double with_one = launch_and_wait(1, "").threads;
  return report("their driver's threads", threads <= with_one, threads, ", and ", with_one, " with one worker") &&
         is_quick;
}

bool simulated_workers() {
  constexpr std::size_t count = 1000;
  const Clock::time_point start = Clock::now();
  std::size_t answers = 0;
  {
    rpcenv::sim::Cluster cluster(1);
    const auto serve_echo = [](rpcenv::RpcEnv& env, const rpcenv::WorkerInfo& /*me*/) { serve(env, "echo"); };
    const rpcenv::WorkerGroup group(cluster.start({.name = "driver"}), cluster.launch(count, serve_echo));
    group.wait_sync(count);
    for (const rpcenv::Worker& worker : group.members()) ask_echo(worker.ref("echo")), ++answers;
  }
  return report("simulated group", answers == count, answers, " workers join, answer and end in ", seconds_since(start),
                " s");
}

}  // namespace bench
