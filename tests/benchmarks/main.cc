// Runs the benchmarks whose names or groups are given, each in a process of its own.
#include <algorithm>
#include <csignal>
#include <iostream>

#include <glog/logging.h>

#include <rpcenv/workers.h>

#include "tests/benchmarks/harness.h"

namespace {

struct Benchmark {
  std::string_view group;
  std::string_view name;
  bool (*run)();
};

constexpr auto benchmarks = std::to_array<Benchmark>({
    {"speed", "loads", bench::speed},
    {"speed", "paths", bench::other_paths},
    {"speed", "callers", bench::many_callers},
    {"speed", "streams", bench::streams},
    {"neighbour", "blocking", bench::beside_blocking_handlers},
    {"neighbour", "busy", bench::busy_cores},
    {"neighbour", "sparse", bench::sparse_traffic},
    {"neighbour", "idle", bench::idle_env},
    {"scale", "peers", bench::idle_peers},
    {"scale", "growth", bench::growth},
    {"scale", "tasks", bench::many_tasks},
    {"scale", "copy", bench::one_copy},
    {"scale", "workers", bench::worker_launches},
    {"files", "file", bench::file_transfer},
    {"files", "link", bench::long_link},
    {"build", "compile", bench::compile_time},
    {"stress", "floods", bench::floods},
    {"stress", "frozen", bench::frozen_peer},
    {"stress", "flush", bench::flush_at_shutdown},
    {"stress", "mixed", bench::small_beside_large},
    {"stress", "churn", bench::churn},
    {"stress", "soak", bench::soak},
    {"burst", "failure", bench::mass_failure},
    {"burst", "watchers", bench::many_watchers},
    {"burst", "memory", bench::memory_after_burst},
    {"simulation", "hour", bench::simulated_hour},
    {"simulation", "group", bench::simulated_workers},
});

}  // namespace

int main(int argc, char** argv) try {
  rpcenv::run_if_worker([](rpcenv::RpcEnv& env, const rpcenv::WorkerInfo& /*me*/) { bench::serve(env, "echo"); });
  if (argc == 2 && argv[1] == bench::exit_at_once) return 0;
  FLAGS_logtostderr = true;
  FLAGS_minloglevel = google::GLOG_ERROR;
  google::InitGoogleLogging(argv[0]);
  std::vector<Benchmark> chosen;
  for (const std::string_view word : std::span(argv, argc).subspan(1)) {
    const std::size_t before = chosen.size();
    std::ranges::copy_if(benchmarks, std::back_inserter(chosen),
                         [&](const Benchmark& one) { return one.group == word || one.name == word; });
    if (chosen.size() > before) continue;
    std::cerr << "no benchmark or group is called " << word << "; there are:\n";
    for (const Benchmark& one : benchmarks) std::cerr << "  " << one.name << " (" << one.group << ")\n";
    return 2;
  }
  if (argc == 1) chosen.assign(benchmarks.begin(), benchmarks.end());
  int status = 0;
  for (const Benchmark& one : chosen) {
    if (!bench::Forked([&] { std::_Exit(one.run() ? 0 : 1); }).wait()) status = 1;
  }
  return status;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
