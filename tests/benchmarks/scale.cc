#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <list>
#include <thread>

#include "tests/benchmarks/harness.h"
#include "tests/support/folder.h"
#include "tests/support/peer_crowd.h"
#include "tests/support/waiting.h"

namespace bench {
namespace {

namespace frames = rpcenv::frames;
using rpcenv::make_bytes;
using rpcenv::RpcEnv;

constexpr std::size_t many = 10'000;
constexpr std::chrono::seconds ping_interval(10);  // That of the default settings.

// Reads whatever comes, and pings each peer once in the interval, in even turns.
void bare_epoll_loop(const test::Port& port) {
  const int epoll = ::epoll_create1(0);
  const std::string ping = test::bytes_of({frames::Ping{}});
  std::vector<test::Socket> sockets;
  while (sockets.size() < many) {
    const test::Socket& socket = sockets.emplace_back(port.accept());
    epoll_event event{EPOLLIN, {.fd = socket.descriptor()}};
    ::epoll_ctl(epoll, EPOLL_CTL_ADD, socket.descriptor(), &event);
    socket.write(ping);
  }
  std::array<epoll_event, 64> events{};
  std::array<char, 1024> dropped{};
  Clock::time_point due = Clock::now();
  for (std::size_t turn = 0;;) {
    for (; due <= Clock::now(); due += Clock::duration(ping_interval) / many) sockets[turn++ % many].write(ping);
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(std::max(due - Clock::now(), Clock::duration()));
    const int ready = ::epoll_wait(epoll, events.data(), events.size(), static_cast<int>(wait.count()));
    for (int i = 0; i < ready; ++i) ::recv(events.at(i).data.fd, dropped.data(), dropped.size(), 0);
  }
}

Forked start_server(const test::Port& port, std::size_t endpoints = 1) {
  return Forked([&] {
    RpcEnv env({.port = port.number()});
    std::vector<Call> kept;
    serve(env, "keeper", {}, [&](const Request&, const Call& call) { kept.push_back(call); });
    for (std::size_t i = 0; i < endpoints; ++i) serve(env, std::to_string(i));
    stay();
  });
}

struct Idle {
  double kib_each;
  double cpu_seconds;
};

Idle hold_idle_peers(const test::Port& port, const Forked& server) {
  std::this_thread::sleep_for(500ms);
  const Usage empty = usage_of(server.id());
  const test::PeerCrowd peers(port.number(), many);
  peers.ping_for(ping_interval, ping_interval);
  const Usage before = usage_of(server.id());
  peers.ping_for(2 * ping_interval, ping_interval);
  const Usage after = usage_of(server.id());
  if (after.descriptors < many) throw std::runtime_error("the server has lost peers");
  return {(after.resident_mib - empty.resident_mib) * 1024 / many, after.cpu_seconds - before.cpu_seconds};
}

// In microseconds, of these processes. `round` returns how many asks it made.
double cpu_per_ask(std::initializer_list<pid_t> processes, const std::function<std::size_t()>& round) {
  const auto cpu = [&] {
    double total = 0;
    for (const pid_t process : processes) total += usage_of(process).cpu_seconds;
    return total;
  };
  for (std::size_t asks = 0; asks < 2 * many;) asks += round();
  const double before = cpu();
  std::size_t asks = 0;
  for (const auto end = Clock::now() + 2s; Clock::now() < end;) asks += round();
  return (cpu() - before) * 1e6 / static_cast<double>(asks);
}

// Each load has 100 asks in flight at a time, so that only the size of the tables differs.
constexpr std::size_t in_flight = 100;

double cost_among_peers(std::size_t count) {
  const test::Port port;
  const Forked server = start_server(port);
  const test::PeerCrowd peers(port.number(), count);
  const auto echo = make_bytes("echo", "marker");
  // Its credit is enough for 1,000 asks, and the refunds that come with the replies keep it up.
  const std::string request = test::request_bytes("0", 1, echo.type_id(), test::bytes_of(*echo.body()));
  return cpu_per_ask({server.id()}, [&, next = std::size_t{0}]() mutable {
    const auto turn = std::span(peers.sockets).subspan(std::exchange(next, (next + in_flight) % count), in_flight);
    for (const test::Socket& socket : turn) socket.write(request);
    for (const test::Socket& socket : turn) {
      for (std::string reply; reply.find("marker") == std::string::npos;) {
        if ((reply = socket.read_some(1024)).empty()) throw std::runtime_error("a peer was closed");
      }
    }
    return in_flight;
  });
}

double cost_among(std::size_t endpoints, std::size_t pending_asks) {
  const test::Port port;
  const Forked server = start_server(port, endpoints);
  RpcEnv env({.client_mode = true});
  std::vector<rpcenv::RpcEndpointRef> refs;
  while (refs.size() < endpoints) refs.push_back(find(env, port.number(), std::to_string(refs.size())));
  const auto keeper = find(env, port.number(), "keeper");
  for (std::size_t i = 0; i < pending_asks; ++i)
    keeper.ask(make_bytes("work", ""), [](const std::exception_ptr&, const auto&) {});
  return cpu_per_ask({server.id(), ::getpid()}, [&, next = std::size_t{0}]() mutable {
    std::vector<std::future<Request>> replies;
    while (replies.size() < in_flight)
      replies.push_back(refs[next++ % endpoints].ask(make_bytes("echo", "x"), boost::asio::use_future));
    for (auto& reply : replies) reply.get();
    return in_flight;
  });
}

struct Job {
  double seconds;
  double peak_mib;
};

Job run_true_tasks(const test::Folder& folder, std::size_t count) {
  std::ofstream tasks(folder / "tasks");
  for (std::size_t i = 0; i < count; ++i) tasks << "true\n";
  tasks.close();
  const Clock::time_point start = Clock::now();
  Forked driver(
      [&] { become("exec rpcenv driver --local-executors 2 --cores 1 2>/dev/null --tasks " + folder / "tasks"); });
  double peak_mib = 0;
  try {
    for (;; std::this_thread::sleep_for(20ms)) peak_mib = field_of(driver.id(), "VmHWM") / 1024;
  } catch (const std::exception&) {  // It has ended.
    if (!driver.wait()) throw std::runtime_error("the job failed");
  }
  return {seconds_since(start), peak_mib};
}

}  // namespace

bool idle_peers() {
  test::allow_many_descriptors();
  const test::Port bare_port;
  bare_port.listen();
  const Idle bare = hold_idle_peers(bare_port, Forked([&] { bare_epoll_loop(bare_port); }));
  const test::Port port;
  const Idle ours = hold_idle_peers(port, start_server(port));
  const double ratio = ours.cpu_seconds / bare.cpu_seconds;
  return report("10,000 idle peers", ours.kib_each <= 16 && ratio <= 1.5, ours.kib_each, " KiB each; ", ratio,
                " times the CPU of a bare epoll loop (", ours.cpu_seconds, " and ", bare.cpu_seconds, " s in 20 s)");
}

bool growth() {
  test::allow_many_descriptors();
  const auto measure = [](const std::string& what, const std::function<double(std::size_t)>& cost) {
    const std::array costs{cost(100), cost(1000), cost(many)};
    const double ratio = std::max(costs[1], costs[2]) / costs[0];
    return report("100 to 10,000 " + what, ratio <= 2, ratio, " times the CPU for an ask (", costs[0], ", ", costs[1],
                  " and ", costs[2], " us)");
  };
  bool holds = measure("peers", cost_among_peers);
  holds &= measure("endpoints", [](std::size_t count) { return cost_among(count, 0); });
  holds &= measure("pending asks", [](std::size_t count) { return cost_among(1, count); });
  return holds;
}

bool many_tasks() {
  const test::Folder folder;
  std::vector<double> ratios(3);
  Job small{};
  for (double& ratio : ratios) {
    small = run_true_tasks(folder, many);
    ratio = small.seconds / time_of("xargs -d '\\n' -n 1 -P 2 bash -c < " + folder / "tasks");
  }
  const double ratio = percentile(ratios, 50);
  const bool is_quick =
      report("10,000 tasks", ratio <= 1.2, ratio, " times the time of xargs -P (", small.seconds, " s)");
  const Job large = run_true_tasks(folder, 10 * many);
  const double per_task = large.seconds / 10 / small.seconds;
  const double bytes_each = (large.peak_mib - small.peak_mib) * mib / (9 * many);
  // The task list has 40 bytes for each, and twice that while it grows.
  return report("100,000 tasks", per_task <= 1.2 && bytes_each <= 80, per_task,
                " times the time for each; the driver grows by ", bytes_each, " bytes a task, with the task list") &&
         is_quick;
}

bool one_copy() {
  const std::array<test::Port, 10> ports;
  std::list<Forked> servers;
  for (const test::Port& port : ports) {
    servers.emplace_back([&] {
      RpcEnv env({.port = port.number()});
      serve(env, "sink", {},
            [](const Request& request, const Call& call) { call.reply(std::to_string(data_of(request).size())); });
      stay();
    });
  }
  RpcEnv env({.client_mode = true});
  const double before = usage_of(::getpid()).peak_mib;
  const auto message = rpcenv::make_message<rpcenv::Bytes>([](rpcenv::Bytes::Builder bytes) {
    bytes.setMethod("work");
    const auto data = bytes.initData(100 * mib);
    std::fill_n(capnp::Data::Builder(data).begin(), data.size(), 'x');
  });
  std::vector<std::future<Request>> replies;
  replies.reserve(ports.size());
  for (const test::Port& port : ports)
    replies.push_back(find(env, port.number(), "sink").ask(message, boost::asio::use_future));
  const bool all_came =
      std::ranges::all_of(replies, [](auto& reply) { return data_of(reply.get()) == std::to_string(100 * mib); });
  const double copies = (usage_of(::getpid()).peak_mib - before) / 100;
  return report("100 MiB to 10 peers", all_came && copies < 1.1, copies, " copies at the sender");
}

}  // namespace bench
