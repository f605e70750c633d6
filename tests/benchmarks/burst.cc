// What one event that concerns very many calls, messages or endpoints costs the rest of an env.
#include <unistd.h>

#include <atomic>
#include <latch>
#include <thread>

#include "tests/benchmarks/harness.h"

namespace bench {
namespace {

using rpcenv::make_bytes;
using rpcenv::RpcEnv;

/// An endpoint that keeps every ask.
struct Keeper {
  explicit Keeper(RpcEnv& env)
      : ref(serve(env, "keeper", {}, [this](const Request&, const Call& call) { kept.push_back(call); })) {}

  std::vector<Call> kept;
  rpcenv::RpcEndpointRef ref;
};

double seconds_to_stop_watchers(int count) {
  RpcEnv env;
  const auto watched = serve(env, "watched");
  for (int i = 0; i < count; ++i) {
    const auto watcher = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
    env.setup_endpoint(std::to_string(i), watcher);
    watcher->watch(watched, [](const rpcenv::RpcError&) {});
  }
  while (env.stats().pending_asks < static_cast<std::size_t>(count)) std::this_thread::sleep_for(10ms);
  const Clock::time_point start = Clock::now();
  for (const rpcenv::EndpointInfo& endpoint : env.list_endpoints(*env.address())) {
    if (endpoint.name != "watched") env.stop(env.setup_endpoint_ref(*env.address(), endpoint.name));
  }
  env.shutdown();
  env.await_termination();
  return seconds_since(start);
}

}  // namespace

bool mass_failure() {
  constexpr int asks = 300'000;
  RpcEnv server;
  RpcEnv asker;
  RpcEnv third;
  const Keeper keeper(server);
  const auto ref = find(asker, server.address()->port(), "keeper");
  std::atomic<int> decided = 0;
  const auto message = make_bytes("work", "");
  for (int i = 0; i < asks; ++i) ref.ask(message, [&](const std::exception_ptr&, const Request&) { ++decided; });
  ref.ask_sync(make_bytes("echo", ""));
  third.ping(*asker.address());

  const Clock::time_point scraped = Clock::now();
  asker.stats();
  const double scrape = seconds_since(scraped);
  const Clock::time_point start = Clock::now();
  server.disconnect(asker.self(), "to fail every ask");
  double slowest = 0;
  for (; decided < asks; std::this_thread::sleep_for(1ms))
    slowest = std::max(slowest, Seconds(third.ping(*asker.address()).round_trip).count());
  const double whole = seconds_since(start);
  server.shutdown();
  server.await_termination();
  return report("mass failure", slowest < whole / 10, "the slowest ping took ", slowest / whole, " of the ", whole,
                " s in which 300,000 asks failed; a scrape before it took ", scrape / whole);
}

bool many_watchers() {
  const double growth = seconds_to_stop_watchers(40'000) / seconds_to_stop_watchers(4'000) / 10;
  return report("watchers", growth < 2, "from 4,000 to 40,000, the time to stop each grows ", growth, " times");
}

bool memory_after_burst() {
  std::latch gate(1);
  RpcEnv server;
  RpcEnv client({.client_mode = true});
  serve(server, "sink", [&](const Request&) { gate.wait(); });
  const auto ref = find(client, server.address()->port(), "sink");
  const double before = usage_of(::getpid()).resident_mib;
  for (int pass = 0; pass < 3; ++pass, std::this_thread::sleep_for(300ms)) {
    while (ref.try_send(make_bytes("work", std::string(200, 'x')))) continue;
  }
  const double taken = usage_of(::getpid()).resident_mib - before;
  gate.count_down();
  ref.ask_sync(make_bytes("echo", ""));
  std::this_thread::sleep_for(2s);
  const double kept = (usage_of(::getpid()).resident_mib - before) / taken;
  return report("memory after a burst", kept < 0.2, kept, " of the ", taken, " MiB that it took is kept after 2 s");
}

}  // namespace bench
