// Set RPCENV_SEEDS to FIRST-LAST to run other seeds than the usual ones.
#include <algorithm>
#include <cstdlib>
#include <sstream>

#include <gtest/gtest.h>

#include "tests/simulation/node.h"

namespace simulation {
namespace {

using Kind = Outgoing::Kind;

/// Some envs that talk through faults, and then in peace.
class Run {
 public:
  explicit Run(std::uint64_t seed) : world_(seed), nodes_(2 + world_.below(3)) {
    for (std::size_t i = 0; i < nodes_.size(); ++i) start(i);
  }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() {
    for (const auto& node : nodes_) node->crash(true);
  }

  void play() {
    const std::uint64_t calm = 5 + world_.below(60);
    for (int i = 0; i < 120; ++i) {
      world_.one_in(calm) ? cause_fault()
                          : send_any(world_.one_in(3) ? 1ms * world_.below(200) : 10s, world_.one_in(4));
      for (std::uint64_t steps = world_.below(4); steps > 0; --steps) step();
    }
    handlers_run_ = true;
    for (const auto& node : nodes_) {
      for (std::size_t lane = 0; lane < lanes.size(); ++lane) node->set_registered(lane, true);
    }
    run_for(10s + 3 * liveness_timeout);
    check_at_rest(ledger_.disconnects == 0 ? 0 : ledger_.entries.size());

    // With no faults and no deadlines, all must get through, and nobody may be lost.
    const std::size_t first = ledger_.entries.size();
    const std::size_t disconnects = ledger_.disconnects;
    for (int i = 0; i < 40; ++i) {
      send_any(Duration::max(), false);
      if (world_.one_in(2)) step();
    }
    run_for(1s);
    check_at_rest(first);
    run_for(2 * liveness_timeout);
    for (std::size_t serial = first; serial < ledger_.entries.size(); ++serial) {
      const Ledger::Entry& entry = ledger_.entries[serial];
      world_.check(entry.fate != Ledger::Fate::dropped && entry.is_ask == entry.is_answered, "drain: message ", serial,
                   " failed in peace");
    }
    world_.check(ledger_.disconnects == disconnects, "liveness: a healthy peer was lost");
    world_.throw_if_broken();
  }

 private:
  // The last is in client mode. Each other has two addresses.
  static RpcAddress address_of(std::size_t index, bool other_spelling) {
    return {other_spelling ? "alias" : "host", static_cast<int>(1 + index)};
  }

  void start(std::size_t index) {
    const bool listens = index + 1 < nodes_.size() || nodes_.size() == 2;
    nodes_[index] =
        std::make_shared<Node>(world_, ledger_, listens ? std::optional(address_of(index, false)) : std::nullopt);
    nodes_[index]->start(nodes_[index]);
  }

  void send_any(Duration timeout, bool wait_for_peer) {
    const std::size_t from = world_.below(nodes_.size());
    const std::size_t to = world_.below(nodes_.size());
    const std::size_t lane = world_.below(lanes.size());
    const Node& target = *nodes_[to];
    if (!target.address() && from != to && !nodes_[from]->is_connected_to(target.id())) return;
    // Refs that share an address keep their order, with or without an id. One by the alias is a stream of its own.
    const std::size_t form = target.address() ? world_.below(3) : 0;
    RoutePtr& route = routes_[{nodes_[from]->id(), to, lane, form}];
    if (!route || (form == 0 && world_.one_in(2))) {
      route = std::make_shared<Route>(std::string(lanes.at(lane)), form == 0 ? target.id() : PeerId{},
                                      target.address() ? std::optional(address_of(to, form == 2)) : std::nullopt);
    }
    if (!target.address() && route->peer != target.id()) return;
    constexpr std::array kinds{Kind::send, Kind::send, Kind::waiting_send, Kind::ask, Kind::ask};
    nodes_[from]->send(route, 2 * lane + (form == 2 ? 1 : 0), kinds.at(world_.below(kinds.size())), timeout,
                       wait_for_peer);
  }

  void cause_fault() {
    const std::size_t index = world_.below(nodes_.size());
    Node& node = *nodes_[index];
    switch (world_.below(9)) {
      case 0:
        return world_.cut_one();
      case 1:
        return world_.stall_one(1ms * world_.below(5000));
      case 2:
        return node.cancel_one();
      case 3:
        return node.set_registered(world_.below(lanes.size()), world_.one_in(2));
      case 4:
        return node.table().disconnect(nodes_[world_.below(nodes_.size())]->id(), "by chance");
      case 5:
        return run_for(1ms * world_.below(4000));
      case 6:
        return restart(index);
      default:
        handlers_run_ = !handlers_run_;
    }
  }

  void restart(std::size_t index) {
    Node& node = *nodes_[index];
    if (world_.one_in(2)) {
      node.begin_shutdown();
      for (int i = 0; i < 100 && !node.has_drained(); ++i) step();
    }
    node.crash(world_.one_in(2));
    start(index);
  }

  bool step() {
    world_.advance(1us * world_.below(100));
    bool is_busy = world_.step();
    const auto find = [this](const RpcAddress& address) { return nodes_.at(address.port() - 1).get(); };
    for (const auto& node : nodes_) is_busy = node->step(find, handlers_run_) || is_busy;
    world_.throw_if_broken();
    return is_busy;
  }

  void run_for(Duration time) {
    const TimePoint end = world_.now() + time;
    while (world_.now() < end) {
      if (step()) continue;
      TimePoint next = std::min(end, world_.next_tick());
      for (const auto& node : nodes_) next = std::min(next, node->next_tick());
      world_.advance(std::max<Duration>(next - world_.now(), 0s));
    }
  }

  // From `first` on no message may have vanished, and before it only one that was written.
  void check_at_rest(std::size_t first) {
    for (const auto& node : nodes_) node->check_at_rest();
    for (std::size_t serial = 0; serial < ledger_.entries.size(); ++serial) {
      const Ledger::Entry& entry = ledger_.entries[serial];
      const bool may_vanish = serial < first && (entry.is_ask || world_.has_carried(serial));
      world_.check(may_vanish || entry.fate != Ledger::Fate::open, "no silent drop: message ", serial, " has no fate");
    }
    world_.throw_if_broken();
  }

  World world_;
  Ledger ledger_;
  std::vector<std::shared_ptr<Node>> nodes_;
  std::map<std::tuple<PeerId, std::size_t, std::size_t, std::size_t>, RoutePtr> routes_;
  bool handlers_run_ = true;
};

TEST(Simulation, KeepsEveryPromiseThroughFaults) {
  const char* chosen = std::getenv("RPCENV_SEEDS");  // NOLINT(concurrency-mt-unsafe)
  std::istringstream range(chosen == nullptr ? "1-1000" : chosen);
  std::uint64_t first = 0;
  std::uint64_t last = 0;
  ASSERT_TRUE((range >> first).ignore() >> last) << "RPCENV_SEEDS is FIRST-LAST";
  for (std::uint64_t seed = first; seed <= last; ++seed) {
    try {
      simulation::Run(seed).play();
    } catch (const Broken& broken) {
      FAIL() << broken.what() << "\nRun it again with RPCENV_SEEDS=" << seed << '-' << seed;
    }
  }
}

}  // namespace
}  // namespace simulation
