#include "rpcenv/sim/fault_injector.h"

#include "serialization/base/text.h"

namespace rpcenv::sim {
namespace {

using namespace std::chrono_literals;

constexpr Duration longest_delay = 500ms;
constexpr std::uint64_t least_rate = 10'000;

}  // namespace

void FaultInjector::start(const RandomFaults& faults) {
  if (faults.interval <= 0s || faults.longest < 0s)
    throw Error("random faults need a positive interval, and cannot last less than no time");
  faults_ = faults;
  plan_next();
}

void FaultInjector::stop() {
  faults_.reset();
  ++round_;
  changed_.notify_all();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return under_way_.empty(); },
                {[] { return "the setup of an env that a random fault has crashed"; }});
}

void FaultInjector::give_up() {
  has_given_up_ = true;
  faults_.reset();
  ++round_;
  changed_.notify_all();
}

Duration FaultInjector::up_to(Duration longest) {
  return Duration(world_.scheduler.below(static_cast<std::uint64_t>(longest.count()) + 1));
}

void FaultInjector::plan_next() {
  const TimePoint time = after(after(runtime_.now(), up_to(faults_->interval)), up_to(faults_->interval));
  world_.scheduler.at(time, nullptr, Scheduler::Kind::routine, [this, round = ++round_] {
    if (round != round_) return;
    if (hosts_.size() > 0) begin_one();
    plan_next();
  });
}

// It leaves alone what the test has broken itself.
void FaultInjector::begin_one() {
  Scheduler& scheduler = world_.scheduler;
  auto fault = static_cast<Fault>(scheduler.below(static_cast<std::uint64_t>(Fault::crash) + 1));
  const HostId a = scheduler.below(hosts_.size());
  if ((fault == Fault::crash && !hosts_.has_setup(a) && !hosts_.is_for_workers(a)) ||
      (fault < Fault::freeze && hosts_.size() == 1))
    fault = Fault::freeze;
  const HostId b = fault >= Fault::freeze ? a : (a + 1 + scheduler.below(hosts_.size() - 1)) % hosts_.size();
  const Node& node = hosts_.node_at(a);
  if (a == b ? !node.is_running() || node.process().is_frozen : world_.fabric.is_partitioned(a, b)) return;
  const auto [subject, is_free] = under_way_.insert(std::minmax(a, b));
  if (!is_free) return;
  scheduler.start_thread(nullptr, "a random fault", [this, fault, a, b, mine = subject] {
    try {
      if (faults_) run(fault, a, b);
    } catch (const std::exception& error) {
      // A setup may be cut short by the cluster's end.
      if (!has_given_up_)
        world_.scheduler.fail(fmt::format("a restart after a random crash has failed: {}", error.what()));
    }
    under_way_.erase(mine);
    changed_.notify_all();
  });
}

void FaultInjector::run(Fault fault, HostId a, HostId b) {
  const Node& node = hosts_.node_at(a);
  switch (fault) {
    case Fault::cut:
      return hosts_.cut(a, b);
    case Fault::partition:
    case Fault::one_way:
      fault == Fault::partition ? hosts_.partition(a, b) : hosts_.partition_one_way(a, b);
      let_it_last();
      return hosts_.heal(a, b);
    case Fault::slow_link: {
      const LinkSpeed usual = world_.fabric.path(a, b).speed;
      hosts_.set_link(a, b, {up_to(longest_delay), least_rate << world_.scheduler.below(10)});
      let_it_last();
      return hosts_.set_link(a, b, usual);
    }
    case Fault::freeze:
      hosts_.freeze(node);
      let_it_last();
      return hosts_.resume(node);
    case Fault::crash:
      hosts_.crash(node);
      let_it_last();
      if (!has_given_up_ && hosts_.has_setup(a) && &hosts_.node_at(a) == &node) hosts_.restart(a);
  }
}

// Short faults are as likely as long ones, since the races are at their ends.
void FaultInjector::let_it_last() {
  const Duration length = up_to(faults_->longest / (std::int64_t{1} << 2 * world_.scheduler.below(4)));
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, after(runtime_.now(), length), [this] { return !faults_; });
}

}  // namespace rpcenv::sim
