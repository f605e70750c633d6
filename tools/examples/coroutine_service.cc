// A coroutine service inside an application that has its own io_context and its own logging.
#include <iostream>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <glog/logging.h>

#include <rpcenv/rpcenv.h>

namespace asio = boost::asio;
using namespace std::chrono_literals;

using asio::use_awaitable;
using rpcenv::Bytes;

// Its coroutines run through its inbox, so they share `orders_` with no lock.
class Kitchen : public rpcenv::ThreadSafeRpcEndpoint {
 public:
  explicit Kitchen(rpcenv::RpcEnv& env) : ThreadSafeRpcEndpoint(env) {
    receive_and_reply("cook", [this](const auto& dish, const auto& call) { return cook(dish, call); });
  }

 private:
  asio::awaitable<void> cook(rpcenv::Message<Bytes> dish, rpcenv::RpcCallContext<Bytes> call) {
    const int order = ++orders_;
    for (int steps = data_of(dish) == "stew" ? 100'000 : 3; steps > 0; --steps) {
      if (call.is_cancelled()) co_return;
      co_await env().sleep(10ms, use_awaitable);
    }
    call.reply(std::string(data_of(dish)) + ", order " + std::to_string(order));
  }

  int orders_ = 0;
};

// This one runs on the application's thread, to which each call comes back.
asio::awaitable<void> dine(rpcenv::RpcEnv& env, std::string url) {
  const auto kitchen = co_await env.setup_endpoint_ref(url, use_awaitable);
  const auto toast = co_await kitchen.ask(rpcenv::make_bytes("cook", "toast"), use_awaitable);
  std::cout << data_of(toast) << '\n';

  // A timeout would be `ask(request, 50ms, use_awaitable)`. For any other reason to give up, use a cancellation slot.
  // Do not write `ask || timer`: that waits for the first success, and so hides the ask's error.
  const auto walk_out = std::make_shared<asio::cancellation_signal>();
  const auto lose_patience = [walk_out](const std::exception_ptr& error) {
    if (!error) walk_out->emit(asio::cancellation_type::terminal);
  };
  const auto here = co_await asio::this_coro::executor;
  env.sleep(50ms, asio::bind_executor(here, lose_patience));
  try {
    co_await kitchen.ask(rpcenv::make_bytes("cook", "stew"),
                         asio::bind_cancellation_slot(walk_out->slot(), use_awaitable));
    std::cout << "stew\n";
  } catch (const rpcenv::RpcError& error) {
    std::cout << "no stew: " << error.code() << '\n';
  }
}

int main(int /*argc*/, char** argv) try {
  FLAGS_logtostderr = true;
  google::InitGoogleLogging(argv[0]);  // The library's warnings go wherever the application's do.
  asio::io_context io;
  auto until_closed = asio::make_work_guard(io);

  rpcenv::RpcEnv server({.name = "restaurant"});
  const auto kitchen = server.setup_endpoint("kitchen", std::make_shared<Kitchen>(server));

  rpcenv::RpcEnv client({.name = "guest", .client_mode = true});
  const auto lookout = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(client);
  client.setup_endpoint("lookout", lookout);
  lookout->watch(client.setup_endpoint_ref(to_string(kitchen)), [&](const rpcenv::RpcError& why) {
    LOG(INFO) << why.what();
    std::cout << "closed: " << why.code() << '\n';
    until_closed.reset();
  });

  asio::co_spawn(io, dine(client, to_string(kitchen)), [&](const std::exception_ptr& error) {
    if (error) std::rethrow_exception(error);
    server.stop(kitchen);
  });
  io.run();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
