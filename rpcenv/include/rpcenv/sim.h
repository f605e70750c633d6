// Runs a whole cluster of real envs in one process, on a simulated clock and network. docs/testing.md teaches it.
// Link it by the pkg-config name rpcenv-sim, or as the CMake target rpcenv::sim.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include <rpcenv/workers.h>

/// The simulated cluster, for tests.
namespace rpcenv::sim {

/// The simulation is stuck, or a seed has failed. It is not an `RpcError`, so that code which retries after an
/// `RpcError` does not catch it.
class Error : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// How a cluster treats its test. Later releases add members at the end only, as in the other structs here.
struct Options {
  /// The simulated time for which the test may wait for something that has no deadline, before it gets an `Error`.
  std::chrono::nanoseconds patience = std::chrono::hours(1);
  /// The real time for which a thread may stay outside the library, where it holds up the whole cluster.
  std::chrono::nanoseconds real_patience = std::chrono::seconds(10);
  /// Whether the envs' warnings go to the log as well as to the trace.
  bool logs_warnings = true;
};

/// The network between two envs, in each direction.
struct LinkSpeed {
  /// How long bytes travel. The seed adds up to a quarter.
  std::chrono::nanoseconds delay = std::chrono::microseconds(100);
  /// 0 for no limit.
  std::uint64_t bytes_per_second = 0;
};

/// Faults that the seed picks, and that end by themselves: partitions, also one way, cuts, slow links, freezes, and
/// crashes that a restart follows. Only workers, and envs that were started with a `Cluster::Setup`, crash.
struct RandomFaults {
  /// The mean time from one fault to the next.
  std::chrono::nanoseconds interval = std::chrono::seconds(10);
  /// The longest that one lasts.
  std::chrono::nanoseconds longest = std::chrono::seconds(60);
};

/// Envs that share a simulated clock and network. One thread runs at a time, and the seed picks which, so one seed
/// gives one run. The cluster runs only while the test is in a `run_` function or in a blocking call of an env.
///
/// The test is the thread that made the cluster. It, and the envs' handlers and callbacks, may call the cluster and
/// its envs. Any other thread that does causes an `Error`. So does an env that is not this cluster's.
class Cluster {
 public:
  /// Registers an env's endpoints. It runs when the env starts, and for the new env at each restart.
  using Setup = std::function<void(RpcEnv&)>;

  /// An empty cluster.
  explicit Cluster(std::uint64_t seed, const Options& options = {});
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  /// Ends all faults and shuts every env down, so what their endpoints use must still be there.
  ~Cluster();

  /// Starts an env, which lasts as long as the cluster. Any host name works. By default the shared loop has 2 threads,
  /// on every machine. Settings for TLS, polling and the status server are ignored. Throws as `RpcEnv`'s constructor
  /// does.
  RpcEnv& start(const RpcConf& conf = {}, Setup setup = {});

  /// For a `WorkerGroup` on one of its envs: workers that run `serve`. Each place is a host of its own.
  Launchers launch(std::size_t count, const Serve& serve);
  /// The env of a simulated worker, for the faults below. Its group restarts it, and `restart` does not.
  RpcEnv& env_of(const Worker& worker) const;

  /// Runs all that falls due within `duration`. Only the test may call the `run_` functions.
  void run_for(std::chrono::nanoseconds duration);
  /// Runs until `condition`, which the test's thread checks after every step, is true. After `limit`, or else
  /// `Options::patience`, it throws an `Error` that says who waits for what.
  void run_until(const std::function<bool()>& condition, std::optional<std::chrono::nanoseconds> limit = {});
  /// Runs until only pings, periodic tasks and waits without a deadline remain. Throws as `run_until` does.
  void run_until_idle();

  /// Holds back all bytes between two envs, as a broken cable does, until it is healed.
  void partition(const RpcEnv& a, const RpcEnv& b);
  /// The same in one direction. No new connection can be made in either.
  void partition_one_way(const RpcEnv& from, const RpcEnv& to);
  /// Ends the partitions between two envs. What was held back arrives, if its connection is still there.
  void heal(const RpcEnv& a, const RpcEnv& b);
  /// Ends all partitions.
  void heal();
  /// Resets the connection between two envs, if there is one. The bytes that are under way are lost.
  void cut(const RpcEnv& a, const RpcEnv& b);
  /// For all bytes between two envs from now on. Like a partition, it outlasts their restarts.
  void set_link(const RpcEnv& a, const RpcEnv& b, const LinkSpeed& speed);

  /// Stops the env's threads and timers, as SIGSTOP would. Its host still accepts connections and buffers bytes.
  void freeze(const RpcEnv& env);
  /// Lets a frozen env go on.
  void resume(const RpcEnv& env);
  /// Ends the env as SIGKILL would: its connections close, nothing more of it reaches the network, and its address is
  /// free. No handler, callback or `on_stop` of it starts any more, and its endpoints are destroyed as the cluster runs
  /// on. Blocked calls, futures and later calls fail with `env_stopped`. For a host that dies silently, partition
  /// first.
  void crash(const RpcEnv& env);
  /// Starts a new env with the settings, address and setup of `env`, after crashing the one that has them now, if any.
  RpcEnv& restart(const RpcEnv& env);

  /// Starts random faults, replacing any earlier request for them.
  void start_random_faults(const RandomFaults& faults = {});
  /// Stops the random faults, and ends those in progress. It blocks until the envs that they crashed have restarted.
  void stop_random_faults();

  /// What it was made with.
  std::uint64_t seed() const noexcept;
  /// A number from 0 to `bound - 1` that the seed decides, for the test's own choices. `bound` must not be 0.
  std::uint64_t random(std::uint64_t bound);
  /// The time of all its envs.
  std::chrono::steady_clock::time_point now() const noexcept;

  /// One line for each message, event, failed call and fault so far, up to the last million. Later releases may word
  /// them differently.
  std::string trace() const;
  /// Adds a line of the test's own.
  void note(std::string_view text);

 private:
  class State;
  friend class SeedRun;

  std::unique_ptr<State> state_;
};

/// What `run_seeds` runs.
struct Seeds {
  /// How many, from seed 1 on. The variable RPCENV_SEEDS takes its place, as one seed or as FIRST-LAST.
  std::uint64_t count = 100;
  /// If present, each cluster begins with these.
  std::optional<RandomFaults> faults = {};
  /// For a test framework whose checks do not throw: asked after each seed.
  std::function<bool()> has_failed = {};
  /// For each cluster.
  Options options = {.logs_warnings = false};
};

/// Runs `scenario` on a new cluster for each seed. Its envs are crashed when it ends, so that no handler starts once
/// its local variables have gone. At the first seed for which it throws or `has_failed`, this prints the seed and the
/// end of the trace to standard error, and throws an `Error` with the seed and the cause.
void run_seeds(const std::function<void(Cluster&)>& scenario, const Seeds& seeds = {});

}  // namespace rpcenv::sim
