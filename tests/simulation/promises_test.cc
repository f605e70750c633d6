#include <iostream>

#include <gtest/gtest.h>

#include "tests/simulation/run.h"
#include "tests/support/folder.h"
#include "tests/support/process.h"

namespace simulation {
namespace {

/// Envs talk through faults, then in peace, and then one promise gets a trial of its own.
class Scenario : private Run {
 public:
  using Run::Run;

  void play() {
    talk_through_faults();
    talk_in_peace();
    constexpr std::array trials{&Scenario::small_passes_large, &Scenario::stop_frees_the_name,
                                &Scenario::dead_peer_is_found, &Scenario::dead_letters_are_bounded,
                                &Scenario::shutdown_flushes,   &Scenario::slow_reader_holds_its_asks};
    (this->*trials.at(below(trials.size())))();
    ledger->throw_if_broken();
  }

 private:
  std::size_t any_host() const { return below(members.size()); }
  std::size_t other_than(std::size_t host) const { return (host + 1 + below(members.size() - 1)) % members.size(); }

  // Each seed has only some kinds of fault, since one kind excuses what would be a finding under another.
  void talk_through_faults() {
    std::vector<Fault> kinds;
    for (std::size_t count = below(4); count > 0; --count)
      kinds.push_back(static_cast<Fault>(below(static_cast<std::size_t>(Fault::count))));
    if (one_in(3)) slow_down(0, 1);
    const std::size_t calm = 4 + below(20);
    for (int step = 0; step < 60; ++step) {
      if (!kinds.empty() && one_in(calm)) cause(kinds[below(kinds.size())]);
      one_in(2) ? use(any_host(), any_host()) : one_in(2) ? use(0, 1) : use(1, 0);
      if (one_in(2)) run_for(one_in(12) ? within(4000ms) : within(600us));
    }
    cluster.heal();
    for (std::size_t host = 0; host < members.size(); ++host) {
      cluster.resume(env(host));
      for (std::size_t lane = 0; lane < lanes.size(); ++lane) start_service(host, lane);
    }
    run_for(20s);
    for (std::size_t host = 0; host < members.size(); ++host) {
      for (std::size_t other = 0; other < host; ++other) cluster.set_link(env(host), env(other), {});
    }
    come_to_rest();
  }

  void use(std::size_t from, std::size_t to) {
    Entry entry = any_entry(from, to);
    switch (below(24)) {
      case 0:
        return members[from].client->cancel_one();
      case 1:
        return watch(from, to, entry.lane);
      case 2:
        return flood({.from = from, .to = to, .lane = entry.lane, .size = 20'000 + below(40'000)});
      default:
        entry.waits_for_peer = one_in(4);
        entry.timeout = one_in(5) ? 1ms + within(300ms) : entry.waits_for_peer ? 1min : Duration::max();
        call(entry);
    }
  }

  // Slow, but healthy.
  void slow_down(std::size_t a, std::size_t b) {
    cluster.set_link(env(a), env(b), {within(200ms), std::uint64_t{40'000} << below(5)});
  }

  void cause(Fault fault) {
    const std::size_t a = any_host();
    const std::size_t b = other_than(a);
    const bool is_about_one =
        fault == Fault::freeze || fault == Fault::crash || fault == Fault::shutdown || fault == Fault::stop;
    ledger->note_fault(fault, a, is_about_one ? a : b);
    switch (fault) {
      case Fault::cut:
        return cluster.cut(env(a), env(b));
      case Fault::partition:
        return one_in(3)   ? cluster.heal()
               : one_in(2) ? cluster.partition(env(a), env(b))
                           : cluster.partition_one_way(env(a), env(b));
      case Fault::freeze:
        return one_in(2) ? cluster.freeze(env(a)) : cluster.resume(env(a));
      case Fault::shutdown:
        cluster.resume(env(a));
        env(a).shutdown();
        one_in(4) ? run_for(within(2000us)) : env(a).await_termination();
        [[fallthrough]];
      case Fault::crash:
        return restart(a);
      case Fault::disconnect:
        return env(a).disconnect(env(b).self(), "by chance");
      case Fault::stop:
        stop_service(a, below(lanes.size()));
        return start_service(a, below(lanes.size()));
      default:
        slow_down(a, b);
    }
  }

  // With no faults and no deadlines all must get through, and nobody may be lost.
  void talk_in_peace() {
    for (std::size_t host = 0; host + 1 < members.size(); ++host) env(members.size() - 1).ping(*env(host).address());
    run_for(1s);
    ledger->forgive_nothing();
    for (int step = 0; step < 12; ++step) {
      call(any_entry(any_host(), any_host()));
      if (one_in(2)) run_for(within(600us));
    }
    come_to_rest();
  }

  // Returns how long a small ask from the second host to the first takes.
  Duration time_small_ask(std::size_t lane) {
    const std::size_t serial = ledger->size();
    call({.kind = Entry::Kind::ask, .from = 1, .lane = lane, .timeout = 10min});
    cluster.run_until([&] { return ledger->size() > serial && (*ledger)[serial].decided; });
    return *(*ledger)[serial].decided - (*ledger)[serial].sent;
  }

  void small_passes_large() {
    constexpr std::size_t rate = 1'000'000;
    cluster.set_link(env(0), env(1), {1ms, rate});
    const std::size_t reply_size = one_in(2) ? 1'000'000 : 60'000;
    for (std::size_t bytes = 0; bytes < 4'000'000; bytes += reply_size)
      call({.kind = Entry::Kind::ask, .from = 1, .reply_size = reply_size});
    run_for(100ms);
    // The batch that is being written, a turn for each endpoint, and the socket's buffer.
    const Duration bound = 1000ms * (6 * window + socket_buffer) / rate + 50ms;
    ledger->check(time_small_ask(1) <= bound,
                  "small passes large: a small ask has waited for another endpoint's replies");
    come_to_rest();
  }

  void slow_reader_holds_its_asks() {
    cluster.set_link(env(0), env(1), {1ms, 1'000'000});
    const std::size_t reply_size = one_in(2) ? 500'000 : 60'000;
    for (std::size_t bytes = 0; bytes < 4'000'000; bytes += reply_size)
      call({.kind = Entry::Kind::ask, .from = 1, .reply_size = reply_size});
    run_for(100ms);
    // One reply passes the limit. The figure also counts the batch that is being written, and the next.
    const std::size_t bound = members[0].conf.max_replies_size + reply_size + 4 * window;
    for (const rpcenv::PeerStats& peer : env(0).stats().peers) {
      ledger->check(peer.unsent_reply_bytes <= bound, "replies: {} bytes wait for a slow reader",
                    peer.unsent_reply_bytes);
    }
    come_to_rest();
  }

  void stop_frees_the_name() {
    call({.from = 1, .work = 1min});
    flood({.from = 1, .size = 50'000});
    run_for(1s);
    const TimePoint began = cluster.now();
    env(1).ping(*env(0).address());
    ledger->check(cluster.now() - began < 10ms, "pings pass: one has waited for a handler");
    stop_service(0, 0);
    if (one_in(2)) start_service(0, 0);
    ledger->check(time_small_ask(0) < 1s,
                  "a stop frees the name: an ask has waited for the backlog of a stopped endpoint");
    come_to_rest();
  }

  void dead_peer_is_found() {
    time_small_ask(0);
    ledger->note_fault(Fault::partition, 0, 0);
    one_in(2) ? cluster.freeze(env(0)) : cluster.partition_one_way(env(0), env(1));
    run_for(liveness_timeout + 10ms);
    ledger->check(!is_connected(1, 0), "dead peers are found: a silent one is not");
  }

  // The peer cannot be dialled, and connects by itself half way through.
  void dead_letters_are_bounded() {
    rpcenv::RpcEnv& sender = env(0);
    sender.on_dead_letter([&sender](const rpcenv::DeadLetter& /*letter*/) { sender.sleep_sync(1h); });
    rpcenv::RpcEnv& late = cluster.start({.name = "late", .client_mode = true});
    const auto ref = make_ref(sender, "absent", late.self().id, rpcenv::RpcAddress("nowhere", 1));
    constexpr std::size_t size = 100'000;
    std::size_t taken = 0;
    for (int step = 0; step < 30; ++step, run_for(1100ms)) {
      if (step == 15) late.ping(*sender.address());
      taken += ref.try_send(make_body("", 0, size)) ? size : 0;
    }
    ledger->check(taken <= members[0].conf.max_outbox_size + 2 * size,
                  "memory: {} bytes of dead letters wait for a slow callback", taken);
  }

  void shutdown_flushes() {
    if (!is_connected(1, 0)) time_small_ask(0);
    const std::size_t first = ledger->size();
    flood({.from = 1, .size = 30'000});
    cluster.run_until([&] { return ledger->size() > first; });
    ledger->note_fault(Fault::shutdown, 1, 1);
    env(1).shutdown();
    env(1).await_termination();
    run_for(1s);
    for (std::size_t serial = first; serial + 1 < ledger->size(); ++serial) {
      ledger->check((*ledger)[serial].is_handled, "shutdown flushes: message {} has not arrived", serial);
    }
  }
};

TEST(Simulation, KeepsEveryPromiseThroughFaults) {
  rpcenv::sim::run_seeds([](rpcenv::sim::Cluster& cluster) { Scenario(cluster).play(); }, {.count = 300});
}

std::string trace_of(std::uint64_t seed) {
  rpcenv::sim::Cluster cluster(seed, {.logs_warnings = false});
  Scenario(cluster).play();
  return cluster.trace();
}

TEST(Simulation, DifferentSeedsGiveDifferentTraces) {
  std::set<std::string> traces;
  for (std::uint64_t seed = 1; seed <= 20; ++seed) traces.insert(trace_of(seed));
  EXPECT_EQ(traces.size(), 20);
  for (const std::string& trace : traces) std::cout << "trace " << std::hash<std::string>()(trace) << '\n';
}

// The other process has other addresses, and a heap that no earlier test has used.
TEST(Simulation, OneSeedGivesOneTraceInEveryProcess) {
  const test::Folder folder;
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  const std::string there = test::run(folder, "env -u GTEST_TOTAL_SHARDS -u GTEST_SHARD_INDEX '" + program +
                                                  "' --gtest_filter=Simulation.DifferentSeeds*")
                                .output;
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    EXPECT_NE(there.find(fmt::format("trace {}\n", std::hash<std::string>()(trace_of(seed)))), std::string::npos)
        << "seed " << seed;
  }
}

}  // namespace

}  // namespace simulation
