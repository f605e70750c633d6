// Threads pass I/O loops to each other on real sockets, while peers are killed and frozen. A simulation cannot see
// that.
#include <algorithm>
#include <atomic>
#include <csignal>
#include <future>
#include <list>
#include <random>
#include <thread>

#include "tests/benchmarks/harness.h"
#include "tests/support/sockets.h"
#include "tests/support/waiting.h"

namespace bench {
namespace {

using rpcenv::make_bytes;
using rpcenv::RpcEndpointRef;
using rpcenv::RpcEnv;
using Random = std::minstd_rand;

// A wake-up that is lost would be made good by the next ping, so pings are rare.
rpcenv::RpcConf conf_of(int port, bool polls) {
  rpcenv::RpcConf conf{.port = port, .liveness_timeout = 1h, .io_threads = 2};
  if (!polls) conf.poll_time = {};
  return conf;
}

// Its asks call the hub back, and now and then block. It passes the last send of a burst back with a count.
[[noreturn]] void be_peer(int port, int hub_port, bool polls) {
  RpcEnv env(conf_of(port, polls));
  const RpcEndpointRef hub = find(env, hub_port, "hub");
  std::size_t sends = 0;
  const auto count = [&](const Request& message) {
    ++sends;
    if (data_of(message) == "last") hub.send(make_bytes("work", std::to_string(std::exchange(sends, 0))));
  };
  serve(env, "peer", count, [&, asks = 0](const Request& /*request*/, const Call& call) mutable {
    if (++asks % 50 == 0) std::this_thread::sleep_for(2ms);
    ask_echo(hub);
    call.reply("");
  });
  stay();
}

void kill_and_freeze(int port, int hub_port, Clock::time_point end) {
  for (Random random(port); Clock::now() < end;) {
    const Forked victim([=, polls = random() % 2 == 0] { be_peer(port, hub_port, polls); });
    for (const int signal : {SIGSTOP, SIGCONT, SIGKILL}) {
      std::this_thread::sleep_for(random() % 300 * 1ms);
      ::kill(victim.id(), signal);
    }
  }
}

void echo(const RpcEndpointRef& ref, std::size_t size, const rpcenv::AskOptions& options) {
  const std::string text = test::patterned_bytes(size);
  if (data_of(ref.ask_sync(make_bytes("echo", text), options)) != text) throw std::logic_error("an echo differs");
}

// One of the ways in which a thread uses a peer, for a few milliseconds.
void call(const RpcEndpointRef& ref, Random random, const rpcenv::AskOptions& options) {
  const auto way = random() % 5;
  if (way == 0) return echo(ref, random() % (2 * mib), options);
  std::vector<std::future<Request>> replies;
  for (auto left = 1 + random() % (way == 1 ? 3 : 100); left > 0; --left) {
    if (way == 1) std::this_thread::sleep_for(random() % 1500 * 1us);
    if (way <= 2) echo(ref, 64, options);
    if (way == 3) ref.ask_sync(make_bytes("work", ""), options);
    if (way == 4) replies.push_back(ref.ask(make_bytes("echo", ""), options, boost::asio::use_future));
  }
  for (auto& reply : replies) reply.get();
}

}  // namespace

bool soak() {
  const std::array<test::Port, 4> ports;
  const int own = ports[0].number();
  const Clock::time_point end = Clock::now() + 1min;
  const Forked steady_process([&] { be_peer(ports[1].number(), own, false); });
  std::list<Forked> troublemakers;
  for (const std::size_t i : {2, 3}) troublemakers.emplace_back([&] { kill_and_freeze(ports[i].number(), own, end); });

  test::Queue<std::string> counts;
  RpcEnv env(conf_of(own, true));
  serve(env, "hub", [&](const Request& message) { counts.push(std::string(data_of(message))); });
  const RpcEndpointRef steady = find(env, ports[1].number(), "peer");
  const std::array troubled{find(env, ports[2].number(), "peer"), find(env, ports[3].number(), "peer")};
  std::atomic<std::size_t> failed = 0;
  const auto use_troubled = [&](Random random) {
    try {
      call(troubled.at(random() % 2), random, 20ms);
    } catch (const rpcenv::RpcError&) {
      ++failed;
    }
  };
  const auto send_burst = [&](std::size_t size) {
    for (std::size_t i = 1; i <= size; ++i) steady.send_sync(make_bytes("work", i == size ? "last" : ""));
    if (counts.next() != std::to_string(size)) throw std::logic_error("a send was lost");
  };

  // Each round ends in silence, so no later message can make up for a lost wake-up.
  std::size_t rounds_done = 0;
  double slowest = 0;
  for (Random random(1); Clock::now() < end; ++rounds_done) {
    const Clock::time_point began = Clock::now();
    std::vector<std::future<void>> threads;
    for (auto left = random() % 3; left > 0; --left)
      threads.push_back(std::async(std::launch::async, call, steady, Random(random()), 10s));
    if (random() % 4 == 0) threads.push_back(std::async(std::launch::async, use_troubled, Random(random())));
    if (random() % 4 == 0) send_burst(1 + random() % (1U << random() % 14));
    for (auto& thread : threads) thread.get();
    slowest = std::max(slowest, seconds_since(began));
  }
  for (Forked& troublemaker : troublemakers) troublemaker.wait();
  return report("a minute of kills and freezes", slowest < 1 && failed > 0, rounds_done, " rounds, the slowest in ",
                slowest * 1e3, " ms; ", failed.load(), " met a killed or frozen peer");
}

}  // namespace bench
