// `rpcenv bench`: an echo server and its loads, with an ordinary endpoint and the public API.
#include "bench/bench.h"

#include <algorithm>
#include <future>
#include <iomanip>
#include <iostream>
#include <limits>
#include <thread>

#include <rpcenv/rpcenv.h>

#include "bench/bench.capnp.h"

namespace program {
namespace {

using Clock = std::chrono::steady_clock;
using Micros = std::chrono::duration<float, std::micro>;
using Payload = std::vector<kj::byte>;

constexpr std::string_view endpoint_name = "echo";

class EchoServer final : public rpcenv::ThreadSafeRpcEndpoint {
 public:
  explicit EchoServer(rpcenv::RpcEnv& env) : ThreadSafeRpcEndpoint(env) {
    receive_and_reply<Echo>([](const rpcenv::Message<Echo>& request, const rpcenv::RpcCallContext<Echo>& call) {
      call.reply([&](Echo::Reply::Builder reply) { reply.setData(request->getData()); });
    });
    receive<Drop>([this](const rpcenv::Message<Drop>& /*message*/) { ++drops_; });
    receive_and_reply<CountDrops>([this](const auto& /*request*/, const auto& call) {
      call.reply([&](CountDrops::Reply::Builder reply) { reply.setCount(std::exchange(drops_, 0)); });
    });
  }

 private:
  std::uint64_t drops_ = 0;
};

struct Measured {
  std::size_t operations = 0;
  std::vector<Micros> latencies;
};

template <typename T>
rpcenv::Message<T> build(const Payload& payload) {
  return rpcenv::make_message<T>([&](typename T::Builder message) {
    message.setData({payload.data(), payload.size()});
  });
}

void check(const rpcenv::Message<Echo::Reply>& reply, const Payload& payload) {
  const auto data = reply->getData();
  if (!std::equal(data.begin(), data.end(), payload.begin(), payload.end()))
    throw std::runtime_error("a reply differs from its request");
}

/// Keeps a number of asks in flight until a time: each reply starts the next.
class Pipeline final : public rpcenv::ThreadSafeRpcEndpoint {
 public:
  Pipeline(rpcenv::RpcEnv& env, rpcenv::RpcEndpointRef server, Payload payload, std::size_t window,
           Clock::time_point end)
      : ThreadSafeRpcEndpoint(env),
        server_(std::move(server)),
        payload_(std::move(payload)),
        in_flight_(window),
        end_(end) {}

  std::future<Measured> result() { return result_.get_future(); }

  void on_start() override {
    for (std::size_t i = 0; i < in_flight_; ++i) ask(Clock::now());
  }

  void on_error(const std::exception_ptr& error) override {
    if (!std::exchange(has_failed_, true)) result_.set_exception(error);
  }

 private:
  void ask(Clock::time_point began) {
    server_.ask(build<Echo>(payload_),
                [this, began](const std::exception_ptr& error, const rpcenv::Message<Echo::Reply>& reply) {
                  if (error) std::rethrow_exception(error);
                  check(reply, payload_);
                  const Clock::time_point time = Clock::now();
                  ++measured_.operations;
                  measured_.latencies.emplace_back(time - began);
                  if (time < end_) return ask(time);
                  if (--in_flight_ == 0) result_.set_value(std::move(measured_));
                });
  }

  const rpcenv::RpcEndpointRef server_;
  const Payload payload_;
  std::size_t in_flight_;
  const Clock::time_point end_;
  Measured measured_;
  std::promise<Measured> result_;
  bool has_failed_ = false;
};

void send_round(const rpcenv::RpcEndpointRef& server, const Payload& payload, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    const auto message = build<Drop>(payload);
    if (!server.try_send(message)) server.send_sync(message);
  }
  if (server.ask_sync(rpcenv::make_message<CountDrops>())->getCount() != count)
    throw std::runtime_error("the server's count is wrong");
}

Measured measure(rpcenv::RpcEnv& env, const rpcenv::RpcEndpointRef& server, const LoadOptions& load, double seconds) {
  Payload payload(load.bytes);
  std::ranges::generate(payload, [next = 0U]() mutable { return static_cast<kj::byte>(next++ % 251); });
  const auto end = Clock::now() + std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
  const bool is_send = load.kind == "send";
  if (!is_send && load.window > 1) {
    const auto pipeline = std::make_shared<Pipeline>(env, server, std::move(payload), load.window, end);
    std::future<Measured> result = pipeline->result();
    env.setup_endpoint("pipeline", pipeline);
    result.wait();
    pipeline->stop();
    return result.get();
  }
  Measured measured;
  for (Clock::time_point began = Clock::now(); began < end || measured.operations == 0; began = Clock::now()) {
    is_send ? send_round(server, payload, load.window) : check(server.ask_sync(build<Echo>(payload)), payload);
    measured.latencies.emplace_back(Clock::now() - began);
    measured.operations += load.window;
    std::this_thread::sleep_for(std::chrono::microseconds(load.pause_us));
  }
  return measured;
}

}  // namespace

int run_bench_serve(int port, const CommonOptions& common) {
  rpcenv::RpcConf conf = common.load({.name = "bench server"});
  conf.host = conf.bind_address = "127.0.0.1";
  conf.port = port;
  conf.port_max_retries = 0;
  rpcenv::RpcEnv env(conf);
  env.setup_endpoint(endpoint_name, std::make_shared<EchoServer>(env));
  std::cout << "ready" << std::endl;
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  return 0;
}

int run_bench_load(const LoadOptions& options, const CommonOptions& common) {
  if (options.pause_us > 0 && options.kind == "ask" && options.window > 1)
    throw UsageError("a pause needs a window of 1, since only a blocking caller can sleep between asks");
  rpcenv::RpcEnv env(common.load({.name = "bench load", .client_mode = true}));
  const auto server = env.setup_endpoint_ref(rpcenv::RpcAddress("127.0.0.1", options.port), endpoint_name);
  measure(env, server, options, options.seconds / 2);
  const Clock::time_point began = Clock::now();
  auto [operations, latencies] = measure(env, server, options, options.seconds);
  const std::chrono::duration<double> took = Clock::now() - began;

  std::ranges::sort(latencies);
  const auto percentile = [&all = latencies](std::size_t rank) { return all[all.size() * rank / 100].count(); };
  std::cout << std::fixed << std::setprecision(1) << R"({"ops_per_s": )"
            << static_cast<double>(operations) / took.count() << R"(, "p50_us": )" << percentile(50)
            << R"(, "p99_us": )" << percentile(99) << "}\n";
  return 0;
}

}  // namespace program
