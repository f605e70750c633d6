#include "rpcenv/api/shutdown.h"

#include <algorithm>
#include <mutex>

#include <fmt/core.h>

#include "serialization/base/text.h"

namespace rpcenv::detail {
namespace {

// Progress is sampled, so that it costs messages nothing. Most shutdowns have nothing to wait for, so the first samples
// are close together.
constexpr Duration first_sample_gap = std::chrono::microseconds(50);
constexpr Duration longest_sample_gap = std::chrono::milliseconds(25);

void sleep_until(Runtime& runtime, TimePoint time) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  Condition(runtime).wait_until(lock, time, [] { return false; });
}

}  // namespace

bool Shutdown::begin(Duration limit) noexcept {
  const bool is_first = state_.enter(EnvState::Phase::finishing);
  const TimePoint wanted = after(caller_.now(), limit);
  for (TimePoint known = deadline_; wanted < known && !deadline_.compare_exchange_weak(known, wanted);) continue;
  if (limit == Duration::zero()) state_.enter(EnvState::Phase::out_of_time);
  if (!is_first) return false;
  transport_.leave();
  endpoints_.begin_stop_all();
  caller_.abort_at(ShutdownStep::begun);
  return true;
}

bool Shutdown::is_out_of_time() {
  if (caller_.now() >= deadline_.load()) state_.enter(EnvState::Phase::out_of_time);
  return state_.phase() == EnvState::Phase::out_of_time;
}

// False if the work has made no progress for the timeout, or the deadline has come.
bool Shutdown::await_while_moving(const Await& await, const std::function<Progress()>& sample) {
  ProgressTimeout timeout(caller_.conf().shutdown_timeout);
  for (Duration gap = first_sample_gap;; gap = std::min(gap + gap / 2, longest_sample_gap)) {
    const Progress progress = sample();
    if (is_out_of_time() || timeout.has_expired(caller_.now(), progress)) return false;
    if (await(std::min(caller_.now() + gap, deadline_.load()))) return true;
  }
}

// The arrivals are read first and last, since a request may move between them and the endpoints either way.
// Returns whether the endpoints have finished, even if a silent peer has not answered.
bool Shutdown::finish_accepted_work() {
  bool is_done = false;
  const auto sample = [&] {
    Progress progress = transport_.peers().arrivals();
    progress += endpoints_.progress();
    is_done = progress.left == 0 && transport_.peers().arrivals().left == 0;
    return progress;
  };
  const auto await = [&](TimePoint limit) {
    if (!is_done) sleep_until(caller_.runtime(), limit);
    return is_done;
  };
  if (!await_while_moving(await, sample)) is_done = endpoints_.progress().left == 0;
  return is_done;
}

// Endpoints stop before connections close. So their last messages go out, and they see no peer as lost.
void Shutdown::stop_endpoints() {
  const bool is_finished = finish_accepted_work();
  state_.enter(EnvState::Phase::stopping);
  endpoints_.stop_all();

  const Await await_stops = [this](TimePoint limit) { return endpoints_.await_all(limit); };
  // An `on_stop` may be sending much to a slow peer.
  const auto sample = [this] { return endpoints_.progress() += transport_.peers().flushed(); };
  if (!is_finished || !await_while_moving(await_stops, sample)) give_up();
  caller_.abort_at(ShutdownStep::endpoints_stopped);
}

// Running handlers and `on_stop` cannot be interrupted. Their blocking calls are failed instead, repeatedly.
void Shutdown::give_up() {
  for (TimePoint next_round = caller_.now();
       !endpoints_.await_all(std::min(next_round, caller_.now() + longest_sample_gap));) {
    if (!is_out_of_time() && caller_.now() < next_round) continue;
    endpoints_.give_up_all();
    caller_.abort_at(ShutdownStep::given_up);
    next_round = after(caller_.now(), std::max(caller_.conf().shutdown_timeout, 2 * longest_sample_gap));
  }
}

void Shutdown::flush() {
  transport_.drain();
  await_while_moving([this](TimePoint limit) { return transport_.await_drained(limit); },
                     [this] { return transport_.peers().flushed(); });
  transport_.stop(is_out_of_time() ? "the time that it was given for that has run out"
                                   : fmt::format("its peers took nothing for {} (spark.rpc.shutdownTimeout)",
                                                 rpcenv::describe(caller_.conf().shutdown_timeout)));
}

}  // namespace rpcenv::detail
