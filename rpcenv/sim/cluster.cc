#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <forward_list>
#include <memory>
#include <optional>

#include <rpcenv/sim.h>

#include "rpcenv/sim/fault_injector.h"
#include "rpcenv/sim/hosts.h"
#include "rpcenv/sim/stall_watch.h"
#include "rpcenv/sim/virtual_launcher.h"
#include "serialization/base/text.h"

namespace rpcenv::sim {
namespace {

// One try for the first trouble that the test has not heard of, one for a shutdown, and one after a crash.
constexpr int tries_to_end = 3;

}  // namespace

/// The parts of one cluster, wired together.
class Cluster::State {
 public:
  State(std::uint64_t seed, const Options& options) : world(std::make_shared<World>(seed, options)) {
    scheduler.set_explain([this] { return hosts.describe_waits(); });
    watch.emplace(scheduler, options.real_patience,
                  [this](const std::exception_ptr& why) { return hosts.break_futures(why); });
  }

  HostId host_of(const RpcEnv& env) const { return hosts.node_of(env).host; }

  const std::shared_ptr<World> world;
  Scheduler& scheduler = world->scheduler;
  Hosts hosts{world};
  FaultInjector injector{*world, hosts};
  std::optional<StallWatch> watch;
};

Cluster::Cluster(std::uint64_t seed, const Options& options) : state_(std::make_unique<State>(seed, options)) {}

Cluster::~Cluster() {
  state_->injector.give_up();
  for (int tries = 1; tries <= tries_to_end && !state_->scheduler.is_abandoned(); ++tries) {
    try {
      if (tries == tries_to_end) state_->hosts.crash_all();
      state_->hosts.shut_down_all();
      break;
    } catch (const std::exception& error) {
      std::fprintf(stderr, "rpcenv::sim: at the end of the cluster: %s\n", error.what());
    }
  }
  state_->watch.reset();
  if (state_->scheduler.close()) return;
  // Threads that will never end still use it.
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): there is no other way out.
  static auto& kept = *new std::forward_list<std::unique_ptr<State>>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  kept.push_front(std::move(state_));
}

RpcEnv& Cluster::start(const RpcConf& conf, Setup setup) { return state_->hosts.start(conf, std::move(setup)); }

Launchers Cluster::launch(std::size_t count, const Serve& serve) {
  Launchers launchers(count);
  for (auto& launcher : launchers) launcher = make_virtual_launcher(state_->scheduler, state_->hosts, serve);
  return launchers;
}

RpcEnv& Cluster::env_of(const Worker& worker) const { return *state_->hosts.node_of(worker.peer()).env; }

void Cluster::run_for(std::chrono::nanoseconds duration) {
  state_->scheduler.check_is_test("run_for");
  state_->scheduler.run_until(after(now(), std::max(duration, Duration::zero())));
}

void Cluster::run_until(const std::function<bool()>& condition, std::optional<std::chrono::nanoseconds> limit) {
  Scheduler& scheduler = state_->scheduler;
  scheduler.check_is_test("run_until");
  const Duration longest = std::max(limit.value_or(state_->world->options.patience), Duration::zero());
  const TimePoint end = after(now(), longest);
  for (bool can_go_on = true; !condition(); can_go_on = now() <= end && scheduler.step(end)) {
    if (!can_go_on)
      scheduler.throw_stuck(
          fmt::format("what the test waits for has not come about in {} of simulated time", describe(longest)));
  }
}

void Cluster::run_until_idle() {
  state_->scheduler.check_is_test("run_until_idle");
  run_until([&state = *state_] {
    return state.scheduler.is_idle() && !state.world->fabric.has_work_under_way() && !state.hosts.have_work_ahead();
  });
}

void Cluster::partition(const RpcEnv& a, const RpcEnv& b) {
  state_->hosts.partition(state_->host_of(a), state_->host_of(b));
}
void Cluster::partition_one_way(const RpcEnv& from, const RpcEnv& to) {
  state_->hosts.partition_one_way(state_->host_of(from), state_->host_of(to));
}
void Cluster::heal(const RpcEnv& a, const RpcEnv& b) { state_->hosts.heal(state_->host_of(a), state_->host_of(b)); }
void Cluster::heal() { state_->hosts.heal(); }
void Cluster::cut(const RpcEnv& a, const RpcEnv& b) { state_->hosts.cut(state_->host_of(a), state_->host_of(b)); }
void Cluster::set_link(const RpcEnv& a, const RpcEnv& b, const LinkSpeed& speed) {
  state_->hosts.set_link(state_->host_of(a), state_->host_of(b), speed);
}

void Cluster::freeze(const RpcEnv& env) { state_->hosts.freeze(state_->hosts.node_of(env)); }
void Cluster::resume(const RpcEnv& env) { state_->hosts.resume(state_->hosts.node_of(env)); }
void Cluster::crash(const RpcEnv& env) { state_->hosts.crash(state_->hosts.node_of(env)); }
RpcEnv& Cluster::restart(const RpcEnv& env) { return state_->hosts.restart(state_->host_of(env)); }

void Cluster::start_random_faults(const RandomFaults& faults) { state_->injector.start(faults); }
void Cluster::stop_random_faults() { state_->injector.stop(); }

std::uint64_t Cluster::seed() const noexcept { return state_->world->seed; }

std::uint64_t Cluster::random(std::uint64_t bound) {
  if (bound == 0) throw Error("there is no random number below 0");
  return state_->scheduler.below(bound);
}

TimePoint Cluster::now() const noexcept { return state_->scheduler.now(); }
std::string Cluster::trace() const { return state_->world->trace.text(); }
void Cluster::note(std::string_view text) { state_->world->trace.add(text); }

namespace {

constexpr std::size_t lines_shown = 60;

std::pair<std::uint64_t, std::uint64_t> first_and_last(std::uint64_t count) {
  const char* const variable = std::getenv("RPCENV_SEEDS");  // NOLINT(concurrency-mt-unsafe)
  const std::string_view text = variable == nullptr ? "" : variable;
  if (text.empty() && count == 0) throw Error("run_seeds needs at least one seed");
  if (text.empty()) return {1, count};
  const auto number = [](std::string_view digits) {
    std::uint64_t seed = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), seed);
    return error == std::errc() && end == digits.data() + digits.size() ? std::optional(seed) : std::nullopt;
  };
  const std::size_t dash = text.find('-');
  const auto first = number(text.substr(0, dash));
  const auto last = dash == std::string_view::npos ? first : number(text.substr(dash + 1));
  if (!first || !last || *first > *last)
    throw Error(fmt::format("RPCENV_SEEDS is {}, and must be one seed or a range such as 1-1000", quote(text)));
  return {*first, *last};
}

}  // namespace

/// One scenario under one seed.
class SeedRun {
 public:
  SeedRun(std::uint64_t seed, const Seeds& seeds) : seeds_(seeds), cluster_(seed, seeds.options) {}
  SeedRun(const SeedRun&) = delete;
  SeedRun& operator=(const SeedRun&) = delete;
  ~SeedRun() { cluster_.state_->hosts.crash_all(); }

  void play(const std::function<void(Cluster&)>& scenario) {
    const auto has_failed = [this] { return seeds_.has_failed && seeds_.has_failed(); };
    if (has_failed()) throw Error("the test had failed before run_seeds could run this scenario");
    if (seeds_.faults) cluster_.start_random_faults(*seeds_.faults);
    try {
      scenario(cluster_);
    } catch (...) {
      fail(RpcError::from(std::current_exception()).what());
    }
    if (has_failed()) fail("a check of the test has failed");
  }

 private:
  [[noreturn]] void fail(std::string_view cause) const {
    const std::string text =
        fmt::format("seed {0} has failed; RPCENV_SEEDS={0} runs it again: {1}", cluster_.seed(), cause);
    std::fprintf(stderr, "rpcenv::sim: the end of the trace:\n%srpcenv::sim: %s\n",
                 cluster_.state_->world->trace.text(lines_shown).c_str(), text.c_str());
    throw Error(text);
  }

  const Seeds& seeds_;
  Cluster cluster_;
};

void run_seeds(const std::function<void(Cluster&)>& scenario, const Seeds& seeds) {
  const auto [first, last] = first_and_last(seeds.count);
  std::uint64_t seed = first;
  do {
    SeedRun(seed, seeds).play(scenario);
  } while (seed++ != last);
}

}  // namespace rpcenv::sim
