#include <iostream>
#include <map>

#include <boost/asio/use_awaitable.hpp>

#include <rpcenv/rpcenv.h>

#include "registry.capnp.h"

namespace asio = boost::asio;

class Scheduler : public rpcenv::ThreadSafeRpcEndpoint {
 public:
  explicit Scheduler(rpcenv::RpcEnv& env) : ThreadSafeRpcEndpoint(env) {
    receive_and_reply<Register>([this](const rpcenv::Message<Register>& request, const auto& call) {
      const rpcenv::RpcEndpointRef executor = this->env().ref(request->getExecutor());
      executors_.emplace(call.sender().id, executor);
      call.reply([](Register::Reply::Builder reply) { reply.setAppId("app-1"); });
      executor.send(rpcenv::make_message<Launch>([](Launch::Builder launch) { launch.setTask(1); }));
    });
  }

  void on_disconnected(const rpcenv::Peer& peer, const rpcenv::RpcError& /*why*/) override {
    executors_.erase(peer.id);
  }

 private:
  std::map<rpcenv::PeerId, rpcenv::RpcEndpointRef> executors_;
};

class Executor : public rpcenv::ThreadSafeRpcEndpoint {
 public:
  Executor(rpcenv::RpcEnv& env, const std::string& scheduler_url) : ThreadSafeRpcEndpoint(env) {
    receive<Launch>([this](const rpcenv::Message<Launch>& launch) {
      std::cout << "task " << launch->getTask() << " of " << app_id_ << '\n';
      this->env().shutdown();
    });
    spawn(join(scheduler_url));
  }

 private:
  asio::awaitable<void> join(std::string url) {
    const auto scheduler = co_await env().setup_endpoint_ref(url, asio::use_awaitable);
    const auto request = rpcenv::make_message<Register>([&](Register::Builder message) {
      message.setId("7");
      self().write_to(message.initExecutor());
    });
    const auto reply = co_await scheduler.ask(request, std::chrono::seconds(30), asio::use_awaitable);
    app_id_ = reply->getAppId();  // Before the Launch that was sent after the reply.
  }

  std::string app_id_;
};

int main() try {
  rpcenv::RpcEnv driver({.name = "driver"});
  const auto scheduler = driver.setup_endpoint("scheduler", std::make_shared<Scheduler>(driver));

  rpcenv::RpcEnv executor({.name = "executor", .client_mode = true});
  executor.setup_endpoint("executor", std::make_shared<Executor>(executor, to_string(scheduler)));
  executor.await_termination();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
