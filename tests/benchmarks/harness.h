// Real processes, and what the system says that they use.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include <rpcenv/rpcenv.h>

#include "tests/support/forked.h"

namespace bench {

using namespace std::chrono_literals;
using test::Forked;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Call = rpcenv::RpcCallContext<rpcenv::Bytes>;
using Request = rpcenv::Message<rpcenv::Bytes>;

inline constexpr std::size_t mib = std::size_t{1} << 20U;
/// How often a measurement is repeated for its median.
inline constexpr int rounds = 5;

/// The argument with which this program does nothing.
inline constexpr std::string_view exit_at_once = "--exit";

struct Usage {
  double resident_mib;
  double peak_mib;
  double threads;
  double descriptors;
  double cpu_seconds;
  double wake_ups;
};
Usage usage_of(pid_t process);
/// One number of its status in /proc. Throws once it has ended.
double field_of(pid_t process, const std::string& name);

using Handler = std::function<void(const Request&, const Call&)>;
/// Registers a thread-safe endpoint that answers "echo" and, if given, handles "work" one way.
rpcenv::RpcEndpointRef serve(rpcenv::RpcEnv& env, const std::string& name,
                             std::function<void(const Request&)> work = {}, Handler ask = {});
/// Waits for it to be there.
rpcenv::RpcEndpointRef find(rpcenv::RpcEnv& env, int port, const std::string& name);
/// Blocks for an echo of 64 bytes, and checks it.
void ask_echo(const rpcenv::RpcEndpointRef& ref);
/// Registers "source", from which `read_stream` reads `count` items of `size` bytes.
void serve_stream(rpcenv::RpcEnv& env);
void read_stream(const rpcenv::RpcEndpointRef& source, std::size_t count, std::size_t size, bool builds_each = true);
[[noreturn]] void stay();

/// Runs `command` through sh in place of this process, with the `rpcenv` under test on its path.
[[noreturn]] void become(const std::string& command);
/// The same in a child, to its end. Returns how long it took, and throws if it fails.
double time_of(const std::string& command);

double percentile(std::vector<double> values, std::size_t rank);
inline double seconds_since(Clock::time_point start) { return Seconds(Clock::now() - start).count(); }

template <typename... Parts>
void print_row(const char* verdict, std::string_view name, const Parts&... parts) {
  std::ostringstream line;
  line.precision(4);
  (line << ... << parts);
  std::printf("%-4s %-32s %s\n", verdict, std::string(name).c_str(), line.str().c_str());
  std::fflush(stdout);
}

/// A line of the table that has no target.
template <typename... Parts>
void show(std::string_view name, const Parts&... parts) {
  print_row("", name, parts...);
}

/// One that has. Returns `holds`.
template <typename... Parts>
bool report(std::string_view name, bool holds, const Parts&... parts) {
  print_row(holds ? "ok" : "MISS", name, parts...);
  return holds;
}

/// Each reports, and returns whether its target was met.
bool speed();
bool other_paths();
bool streams();
bool busy_cores();
bool beside_blocking_handlers();
bool many_callers();
bool sparse_traffic();
bool idle_env();
bool idle_peers();
bool growth();
bool many_tasks();
bool one_copy();
bool compile_time();
bool file_transfer();
bool long_link();
bool floods();
bool frozen_peer();
bool flush_at_shutdown();
bool small_beside_large();
bool churn();
bool soak();
bool mass_failure();
bool many_watchers();
bool memory_after_burst();
bool simulated_hour();
bool worker_launches();
bool simulated_workers();

}  // namespace bench
