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

namespace bench {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Call = rpcenv::RpcCallContext<rpcenv::Bytes>;
using Request = rpcenv::Message<rpcenv::Bytes>;

inline constexpr std::size_t mib = std::size_t{1} << 20U;

/// Runs `body` in a copy of this process, which must have no other thread yet. It is killed with this object.
class Forked {
 public:
  explicit Forked(const std::function<void()>& body);
  Forked(const Forked&) = delete;
  Forked& operator=(const Forked&) = delete;
  ~Forked();

  pid_t id() const { return id_; }
  /// Whether it ended well.
  bool wait();

 private:
  pid_t id_;
};

struct Usage {
  double resident_mib;
  double peak_mib;
  double threads;
  double descriptors;
  double cpu_seconds;
  double wake_ups;
};
Usage usage_of(pid_t process);

using Handler = std::function<void(const Request&, const Call&)>;
/// Registers a thread-safe endpoint that answers "echo" and, if given, handles "work" one way.
rpcenv::RpcEndpointRef serve(rpcenv::RpcEnv& env, const std::string& name,
                             std::function<void(const Request&)> work = {}, Handler ask = {});
/// Waits for it to be there.
rpcenv::RpcEndpointRef find(rpcenv::RpcEnv& env, int port, const std::string& name);
[[noreturn]] void stay();

double percentile(std::vector<double> values, std::size_t rank);
inline double seconds_since(Clock::time_point start) { return Seconds(Clock::now() - start).count(); }

/// One line of the table. Returns `holds`.
template <typename... Parts>
bool report(std::string_view name, bool holds, const Parts&... parts) {
  std::ostringstream line;
  line.precision(3);
  (line << ... << parts);
  std::printf("%-4s %-30s %s\n", holds ? "ok" : "MISS", std::string(name).c_str(), line.str().c_str());
  std::fflush(stdout);
  return holds;
}

/// Each reports, and returns whether its target was met.
bool file_transfer();
bool floods();
bool frozen_peer();
bool flush_at_shutdown();
bool small_beside_large();
bool churn();

}  // namespace bench
