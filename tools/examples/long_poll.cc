// A bounded queue. `put` waits while it is full, and `take` waits up to 100 ms for an item.
#include <iostream>

#include <boost/asio/deferred.hpp>
#include <boost/asio/experimental/channel.hpp>
#include <boost/asio/experimental/parallel_group.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <rpcenv/rpcenv.h>

namespace asio = boost::asio;
using namespace std::chrono_literals;
using Bytes = rpcenv::Message<rpcenv::Bytes>;
using Call = rpcenv::RpcCallContext<rpcenv::Bytes>;

class Queue : public rpcenv::ThreadSafeRpcEndpoint {
 public:
  explicit Queue(rpcenv::RpcEnv& env) : ThreadSafeRpcEndpoint(env) {
    receive_and_reply("put", std::bind_front(&Queue::put, this));
    receive_and_reply("take", std::bind_front(&Queue::take, this));
  }

 private:
  asio::awaitable<void> put(Bytes item, Call call) {
    const boost::system::error_code no_error;
    co_await items_.async_send(no_error, item, asio::use_awaitable);
    call.reply();
  }

  asio::awaitable<void> take(Bytes /*request*/, Call call) {
    auto race = asio::experimental::make_parallel_group(items_.async_receive(asio::deferred),
                                                        env().sleep(100ms, asio::deferred));
    const asio::experimental::wait_for_one first;
    const auto [order, error, item, sleep_error] = co_await race.async_wait(first, asio::use_awaitable);
    error ? call.reply("nothing") : call.reply(item);
  }

  asio::experimental::channel<void(boost::system::error_code, Bytes)> items_{executor(), 16};
};

int main() try {
  rpcenv::RpcEnv env;
  const auto queue = env.setup_endpoint("queue", std::make_shared<Queue>(env));
  queue.ask_sync(rpcenv::make_bytes("put", "apple"));
  for (int i = 0; i < 2; ++i) std::cout << data_of(queue.ask_sync(rpcenv::make_bytes("take", ""))) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
