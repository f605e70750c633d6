// A master with a standby, and workers that fail over. These are production classes; failover_test.cc tests them.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>

#include <boost/asio/use_awaitable.hpp>

#include <rpcenv/rpcenv.h>

namespace failover {

namespace asio = boost::asio;
using namespace std::chrono_literals;

/// Knows the workers that it has heard from of late. A standby takes workers only while it cannot reach the primary.
/// That is no consensus: in a partition, both may have some.
class Master : public rpcenv::ThreadSafeRpcEndpoint {
 public:
  /// With the URL of a `primary`, this one is its standby.
  explicit Master(rpcenv::RpcEnv& env, const std::optional<std::string>& primary = {})
      : ThreadSafeRpcEndpoint(env), is_active_(!primary) {
    receive_and_reply("heartbeat", [this](const auto& worker, const auto& call) {
      if (!is_active_) return call.decline("this master is on standby");
      last_heard_[std::string(data_of(worker))] = this->env().now();
      call.reply();
    });
    every(1s, [this] { forget_silent_workers(); });
    if (primary) every(1s, [this, url = *primary] { return check_on(url); });
  }

  /// For its own handlers, or for a simulation's test.
  std::size_t workers() const { return last_heard_.size(); }

 private:
  void forget_silent_workers() {
    std::erase_if(last_heard_, [this](const auto& worker) { return env().now() - worker.second > 5s; });
  }

  asio::awaitable<void> check_on(std::string primary) {
    try {
      co_await env().setup_endpoint_ref(primary, 2s, asio::use_awaitable);
      is_active_ = false;
    } catch (const rpcenv::RpcError&) {
      is_active_ = true;
    }
  }

  bool is_active_;
  std::map<std::string, std::chrono::steady_clock::time_point> last_heard_;
};

/// Sends a heartbeat each second. `masters` is one URL with all their addresses, so the ref finds the one that is
/// active.
class Worker : public rpcenv::ThreadSafeRpcEndpoint {
 public:
  Worker(rpcenv::RpcEnv& env, std::string masters) : ThreadSafeRpcEndpoint(env), masters_(std::move(masters)) {
    every(1s, [this] { return beat(); });
  }

 private:
  // What it throws goes to `on_error`, and the next run still follows.
  asio::awaitable<void> beat() {
    if (!master_) master_ = co_await env().setup_endpoint_ref(masters_, 2s, asio::use_awaitable);
    const auto heartbeat = rpcenv::make_bytes("heartbeat", env().self().name());
    co_await master_.ask(heartbeat, 2s, asio::use_awaitable);
  }

  const std::string masters_;
  rpcenv::RpcEndpointRef master_;
};

}  // namespace failover
