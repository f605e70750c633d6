// An endpoint for tests, and the messages that it takes.
#pragma once

#include <functional>
#include <future>
#include <memory>
#include <string>

#include <rpcenv/rpcenv.h>

#include "tests/support/errors.h"
#include "tests/support/test.capnp.h"
#include "tests/support/waiting.h"

namespace test {

using rpcenv::AskOptions;
using rpcenv::Bytes;
using rpcenv::ErrorCode;
using rpcenv::Message;
using rpcenv::Ran;
using rpcenv::RpcConf;
using rpcenv::RpcEndpointRef;
using rpcenv::RpcEnv;
using rpcenv::RpcError;
using Call = rpcenv::RpcCallContext<Bytes>;
using Strings = std::vector<std::string>;

inline constexpr std::size_t mib = std::size_t{1} << 20U;

enum class Kind : std::uint8_t { plain, thread_safe, isolated, isolated_thread_safe };

/// Makes an endpoint that records its callbacks and handles these:
///
/// - a `Number`, one way, goes to `numbers`; as an ask it is echoed
/// - "echo" is echoed; "keep" goes to `kept` unanswered; "block" waits at `gate`, one way or as an ask
struct Probe {
  struct Record {
    Queue<std::string> life;    ///< "start", "stop" and "error: TEXT".
    Queue<std::string> events;  ///< "connected NAME", "network error NAME" and "disconnected NAME: CODE".
    Queue<rpcenv::Peer> peers;  ///< One for each event.
    Queue<std::int64_t> numbers;
    Queue<Call> kept;
    Gate gate;
    std::function<void()> on_start = [] {};
    std::function<void()> on_stopping = [] {};
    std::function<void()> on_stop = [] {};
    std::function<void()> on_error = [] {};
    std::function<void(const RpcError&)> on_disconnected = [](const RpcError& /*why*/) {};
  };

  explicit Probe(RpcEnv& env, Kind kind = Kind::thread_safe);
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  /// Stops the endpoint and waits for that, so that its handlers may use what was declared before the probe.
  ~Probe();

  RpcEndpointRef start(const std::string& name = "probe");
  void on_send(std::string_view method, std::function<void(const Message<Bytes>&, const rpcenv::Peer&)> handler) const;
  void on_ask(std::string_view method, std::function<void(const Message<Bytes>&, const Call&)> handler) const;

  Record* operator->() const { return record.get(); }

  const std::shared_ptr<Record> record = std::make_shared<Record>();
  const std::shared_ptr<rpcenv::RpcEndpoint> endpoint;
};

Message<Number> number(std::int64_t value, std::size_t padding = 0);
inline Message<Bytes> bytes(std::string_view method, std::string_view data = {}) {
  return rpcenv::make_bytes(method, data);
}

std::string ask_text(const RpcEndpointRef& ref, std::string_view method, std::string_view data = {},
                     const AskOptions& options = {});
/// Starts an ask whose outcome passes every inbox.
std::future<rpcenv::AnyMessage> begin_ask(const RpcEndpointRef& ref, const rpcenv::AnyMessage& request,
                                          const AskOptions& options = {});
RpcError failure_of(std::future<rpcenv::AnyMessage>& reply);

/// `ref` as `env` has it after reading it from a message.
RpcEndpointRef pass_to(RpcEnv& env, const RpcEndpointRef& ref);

/// A server with a started probe, and a client-mode env that has not dialled it yet.
struct Pair {
  explicit Pair(RpcConf server_conf = {}, RpcConf client_conf = {});

  RpcEndpointRef look_up(const AskOptions& options = {}) {
    return client.setup_endpoint_ref(*server.address(), "probe", options);
  }
  int port() const { return server.address()->port(); }

  RpcEnv server;
  RpcEnv client;
  Probe probe{server};
  RpcEndpointRef local = probe.start();
};

}  // namespace test
