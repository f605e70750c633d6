// A front end counts the rows that a store streams to it, on behalf of a user.
#include <iostream>

#include <boost/asio/use_awaitable.hpp>

#include <rpcenv/rpcenv.h>

#include "query.capnp.h"

namespace asio = boost::asio;
using namespace std::chrono_literals;
using rpcenv::make_message;
using rpcenv::Message;

asio::awaitable<void> scan(Message<Scan> request, rpcenv::RpcStreamContext<Scan> call) {
  if (request->getTable() == "salaries" && call.header("user") != "ada") co_return call.send_failure("not yours", 403);
  for (int i = 0; i < 1000; ++i) {
    co_await call.write([](Scan::Output::Builder item) { item.initRow(100); }, asio::use_awaitable);
  }
  call.reply([](Scan::Reply::Builder reply) { reply.setRows(1000); });
}

asio::awaitable<void> count(rpcenv::RpcEndpointRef store, Message<Count> request, rpcenv::RpcCallContext<Count> call) {
  const auto table = make_message<Scan>([&](Scan::Builder scan) { scan.setTable(request->getTable()); });
  // It gets the call's deadline and headers, and is cancelled with it.
  const rpcenv::RpcStream<Scan> rows = store.open_stream(table, rpcenv::AskOptions().within(call));
  try {
    std::uint64_t seen = 0;
    for (;; ++seen) {
      const auto row = co_await rows.read(asio::use_awaitable);
      if (!row) break;
    }
    call.reply([&](Count::Reply::Builder reply) { reply.setRows(seen); });
  } catch (const rpcenv::RpcError& error) {
    call.send_failure(error);
  }
}

int main() try {
  rpcenv::RpcEnv env;  // Each endpoint would usually have a process of its own.
  const auto store = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
  store->receive_stream<Scan>(scan);
  const auto front = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
  front->receive_and_reply<Count>(std::bind_front(count, env.setup_endpoint("store", store)));
  const auto ref = env.setup_endpoint("front", front);

  const auto request = make_message<Count>([](Count::Builder count) { count.setTable("salaries"); });
  for (const char* user : {"ada", "bob"}) {
    try {
      std::cout << ref.ask_sync(request, rpcenv::AskOptions(5s).header("user", user))->getRows() << " rows\n";
    } catch (const rpcenv::RpcError& error) {
      std::cout << error.application_code() << ' ' << error.reason() << '\n';
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
