#include <unistd.h>

#include <atomic>
#include <csignal>
#include <list>
#include <random>
#include <thread>

#include "tests/benchmarks/harness.h"
#include "tests/support/sockets.h"
#include "tests/support/waiting.h"

namespace bench {
namespace {

using rpcenv::make_bytes;
using rpcenv::RpcEnv;

struct Flooded {
  double peak_mib;
  double slowest_ask;
  std::size_t handled;
};

Flooded flood(std::size_t bytes, std::chrono::microseconds handler_time) {
  const test::Port port;
  const Forked server([&] {
    RpcEnv env({.port = port.number()});
    std::atomic<std::size_t> handled = 0;
    Clock::time_point due = Clock::now();
    serve(env, "slow", [&](const Request&) {
      std::this_thread::sleep_until(due += handler_time);
      ++handled;
    });
    serve(env, "other", {}, [&](const Request&, const Call& call) { call.reply(std::to_string(handled)); });
    stay();
  });
  std::list<Forked> peers;
  while (peers.size() < 4) {
    peers.emplace_back([&] {
      RpcEnv env({.client_mode = true});
      const auto slow = find(env, port.number(), "slow");
      const auto message = make_bytes("work", std::string(bytes, 'x'));
      for (const auto end = Clock::now() + 1min; Clock::now() < end;) slow.send_sync(message);
    });
  }
  RpcEnv env({.client_mode = true});
  const auto other = find(env, port.number(), "other");
  Flooded result{};
  for (const auto end = Clock::now() + 20s; Clock::now() < end; std::this_thread::sleep_for(10ms)) {
    const Clock::time_point start = Clock::now();
    result.handled = std::stoul(std::string(data_of(other.ask_sync(make_bytes("work", "")))));
    result.slowest_ask = std::max(result.slowest_ask, seconds_since(start));
  }
  result.peak_mib = usage_of(server.id()).peak_mib;
  env.shutdown();
  return result;
}

// Tells of each disconnect, and when it came.
class Witness final : public rpcenv::ThreadSafeRpcEndpoint {
 public:
  using ThreadSafeRpcEndpoint::ThreadSafeRpcEndpoint;
  void on_disconnected(const rpcenv::Peer& /*peer*/, const rpcenv::RpcError& /*why*/) override {
    times.push(Clock::now());
  }
  test::Queue<Clock::time_point> times;
};

// Keeps a server on `port` and a client of `observed` coming, and kills them.
void make_trouble(int port, int observed) {
  std::minstd_rand random(port);
  for (const auto end = Clock::now() + 3min; Clock::now() < end;) {
    const Forked victim([&] {
      RpcEnv env({.port = port});
      serve(env, "echo");
      const auto back = find(env, observed, "echo");
      for (int i = 0; i < 1'000'000; ++i) back.ask_sync(make_bytes("echo", std::string(i % 100 == 0 ? mib : 64, 'x')));
    });
    std::this_thread::sleep_for(1ms * (random() % 400));
  }
}

}  // namespace

bool floods() {
  constexpr double bound_mib = 32 + 5 * 0.25 + 32;  // No message here is larger than the inbox.
  bool holds = true;
  for (const auto& [name, bytes] : {std::pair("flood of 64 B", std::size_t{64}), std::pair("flood of 1 MiB", mib)}) {
    const Flooded slow = flood(bytes, 20ms);
    const Flooded fast = flood(bytes, 2ms);
    const double slowest = std::max(slow.slowest_ask, fast.slowest_ask);
    holds &= report(name, std::max(slow.peak_mib, fast.peak_mib) <= bound_mib && slowest < 1, "peak ", slow.peak_mib,
                    " MiB, of at most ", bound_mib, "; another endpoint's slowest answer took ", slowest * 1000, " ms");
    holds &= report("  ten times the messages", fast.peak_mib <= 1.1 * slow.peak_mib, "peak ", fast.peak_mib,
                    " MiB, with ", fast.handled, " handled in place of ", slow.handled);
  }
  return holds;
}

bool frozen_peer() {
  const test::Port port;
  const Forked peer([&] {
    RpcEnv env({.port = port.number()});
    serve(env, "echo");
    stay();
  });
  RpcEnv env({.client_mode = true});
  const auto witness = std::make_shared<Witness>(env);
  env.setup_endpoint("witness", witness);
  find(env, port.number(), "echo");
  const Clock::time_point start = Clock::now();
  ::kill(peer.id(), SIGSTOP);
  const double took = Seconds(witness->times.next() - start).count();
  std::this_thread::sleep_for(2s);
  const std::size_t events = 1 + witness->times.rest().size();
  return report("frozen peer", events == 1 && took <= 31, events, " event, after ", took,
                " s with a liveness timeout of 30 s");
}

bool flush_at_shutdown() {
  constexpr int count = 100'000;
  const test::Port port;
  Forked sender([&] {
    RpcEnv env({.client_mode = true});
    const auto counter = find(env, port.number(), "counter");
    for (int i = 0; i < count; ++i) counter.send(make_bytes("work", std::to_string(i)));
  });
  int in_order = 0;
  RpcEnv env({.port = port.number()});
  serve(env, "counter",
        [&](const Request& message) { in_order += data_of(message) == std::to_string(in_order) ? 1 : 0; });
  sender.wait();
  env.shutdown();
  env.await_termination();
  return report("sends, then shutdown", in_order == count, in_order, " of ", count, " arrived in order");
}

bool small_beside_large() {
  const test::Port port;
  const Forked server([&] {
    RpcEnv env({.port = port.number()});
    serve(env, "bulk", {}, [](const Request&, const Call& call) { call.reply(); });
    serve(env, "small");
    stay();
  });
  RpcEnv env({.client_mode = true});
  const auto bulk = find(env, port.number(), "bulk");
  const auto small = find(env, port.number(), "small");
  const auto large = make_bytes("work", std::string(100 * mib, 'x'));
  const auto end = Clock::now() + 10s;
  std::size_t sent = 0;
  std::jthread sender([&] {
    for (; Clock::now() < end; ++sent) bulk.ask_sync(large);
  });
  std::vector<double> times;
  for (; Clock::now() < end; std::this_thread::sleep_for(1ms)) {
    const Clock::time_point start = Clock::now();
    small.ask_sync(make_bytes("echo", "beat"));
    times.push_back(seconds_since(start) * 1000);
  }
  sender.join();
  return report("small asks beside 100 MiB", percentile(times, 99) < 10, "p50 ", percentile(times, 50), " ms, p99 ",
                percentile(times, 99), " ms, beside ", sent, " large messages in 10 s");
}

bool churn() {
  const test::Port own;
  const std::array<test::Port, 2> ports;
  std::list<Forked> troublemakers;
  for (const test::Port& port : ports) troublemakers.emplace_back([&] { make_trouble(port.number(), own.number()); });

  constexpr std::size_t in_flight = 64;
  RpcEnv env({.port = own.number()});
  serve(env, "echo");
  const std::array refs{find(env, ports[0].number(), "echo"), find(env, ports[1].number(), "echo")};
  std::array<std::size_t, in_flight> rounds{};
  test::Queue<std::pair<std::size_t, std::size_t>> outcomes;
  std::atomic<std::size_t> failed = 0;
  const auto ask = [&](std::size_t slot) {
    refs.at(slot % 2).ask(make_bytes("echo", "x"), 1s,
                          [&, slot, round = rounds.at(slot)](const std::exception_ptr& error, const auto&) {
                            failed += error ? 1 : 0;
                            outcomes.push({slot, round});
                          });
  };
  std::size_t decided = 0;
  bool is_once_each = true;
  const auto take_outcome = [&] {
    const auto [slot, round] = outcomes.next();
    is_once_each &= round == rounds.at(slot)++;
    ++decided;
    return slot;
  };
  const auto most_during = [&](Clock::duration time) {
    Usage most{};
    for (const auto end = Clock::now() + time; Clock::now() < end;) {
      for (const auto next = Clock::now() + 100ms; Clock::now() < next;) ask(take_outcome());
      const Usage usage = usage_of(::getpid());
      most = {std::max(most.resident_mib, usage.resident_mib), 0, std::max(most.threads, usage.threads),
              std::max(most.descriptors, usage.descriptors),   0, 0};
    }
    return most;
  };
  for (std::size_t slot = 0; slot < in_flight; ++slot) ask(slot);
  const Usage first = most_during(1min);
  const Usage second = most_during(1min);
  for (std::size_t slot = 0; slot < in_flight; ++slot) take_outcome();
  env.shutdown();
  env.await_termination();
  const bool is_flat = second.resident_mib <= first.resident_mib + 4 && second.threads <= first.threads &&
                       second.descriptors <= first.descriptors + 2;
  return report("2 minutes of restarts", is_once_each && outcomes.rest().empty() && is_flat, decided, " asks (",
                failed.load(), " failed) decided ", is_once_each ? "once each" : "TWICE",
                "; by minute: ", first.resident_mib, " and ", second.resident_mib, " MiB, ", first.threads, " and ",
                second.threads, " threads, ", first.descriptors, " and ", second.descriptors, " descriptors");
}

}  // namespace bench
