#include <charconv>
#include <cstdio>
#include <cstdlib>

#include <rpcenv/sim.h>

#include "rpcenv/sim/cluster_state.h"
#include "serialization/base/text.h"

namespace rpcenv::sim {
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
