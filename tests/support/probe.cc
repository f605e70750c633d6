#include "tests/support/probe.h"

namespace test {
namespace {

using rpcenv::Peer;

template <typename Base>
class Recording final : public Base {
 public:
  template <typename... Arguments>
  explicit Recording(std::shared_ptr<Probe::Record> record, Arguments&&... arguments)
      : Base(std::forward<Arguments>(arguments)...), record_(std::move(record)) {}

  void on_start() override {
    record_->life.push("start");
    record_->on_start();
  }
  void on_stopping() override { record_->on_stopping(); }
  void on_stop() override {
    record_->life.push("stop");
    record_->on_stop();
  }
  void on_error(const std::exception_ptr& error) override {
    record_->life.push(std::string("error: ") + RpcError::from(error).what());
    record_->on_error();
  }
  void on_connected(const Peer& peer) override { note(peer, "connected " + peer.name()); }
  void on_network_error(const Peer& peer, const RpcError& /*why*/) override {
    note(peer, "network error " + peer.name());
  }
  void on_disconnected(const Peer& peer, const RpcError& why) override {
    note(peer, "disconnected " + peer.name() + ": " + std::string(to_string(why.code())));
    record_->on_disconnected(why);
  }

 private:
  void note(const Peer& peer, std::string event) {
    record_->peers.push(peer);
    record_->events.push(std::move(event));
  }

  const std::shared_ptr<Probe::Record> record_;
};

std::shared_ptr<rpcenv::RpcEndpoint> make_endpoint(RpcEnv& env, Kind kind,
                                                   const std::shared_ptr<Probe::Record>& record) {
  switch (kind) {
    case Kind::plain:
      return std::make_shared<Recording<rpcenv::RpcEndpoint>>(record, env);
    case Kind::thread_safe:
      return std::make_shared<Recording<rpcenv::ThreadSafeRpcEndpoint>>(record, env);
    case Kind::isolated:
      return std::make_shared<Recording<rpcenv::IsolatedRpcEndpoint>>(record, env, 3);
    default:
      return std::make_shared<Recording<rpcenv::IsolatedThreadSafeRpcEndpoint>>(record, env);
  }
}

RpcConf named(RpcConf conf, const std::string& name, bool client_mode) {
  conf.name = name;
  conf.client_mode = client_mode;
  return conf;
}

}  // namespace

Probe::Probe(RpcEnv& env, Kind kind) : endpoint(make_endpoint(env, kind, record)) {
  Record* const kept = record.get();
  endpoint->receive<Number>([kept](const Message<Number>& message) { kept->numbers.push(message->getValue()); });
  endpoint->receive_and_reply<Number>([](const Message<Number>& request, const rpcenv::RpcCallContext<Number>& call) {
    call.reply([&](Number::Reply::Builder reply) {
      reply.setValue(request->getValue());
      reply.setPadding(request->getPadding());
    });
  });
  on_ask("echo", [](const auto& request, const Call& call) { call.reply(data_of(request)); });
  on_ask("keep", [kept](const auto& /*request*/, const Call& call) { kept->kept.push(call); });
  on_send("block", [kept](const auto& /*message*/, const Peer& /*sender*/) { kept->gate.pass(); });
  on_ask("block", [kept](const auto& /*request*/, const Call& call) {
    kept->gate.pass();
    call.reply("passed");
  });
}

Probe::~Probe() {
  record->gate.open();
  endpoint->stop();
  // The env lets go of it after on_stop.
  EXPECT_TRUE(eventually([this] { return endpoint.use_count() == 1; }));
  std::ignore = std::shared_ptr(endpoint);  // Changing the count, unlike reading it, orders this after its handlers.
}

RpcEndpointRef Probe::start(const std::string& name) { return endpoint->env().setup_endpoint(name, endpoint); }

void Probe::on_send(std::string_view method, std::function<void(const Message<Bytes>&, const Peer&)> handler) const {
  endpoint->receive(method, std::move(handler));
}

void Probe::on_ask(std::string_view method, std::function<void(const Message<Bytes>&, const Call&)> handler) const {
  endpoint->receive_and_reply(method, std::move(handler));
}

Message<Number> number(std::int64_t value, std::size_t padding) {
  return rpcenv::make_message<Number>([&](Number::Builder message) {
    message.setValue(value);
    if (padding > 0) message.initPadding(padding);
  });
}

std::string ask_text(const RpcEndpointRef& ref, std::string_view method, std::string_view data,
                     const AskOptions& options) {
  return std::string(data_of(ref.ask_sync(bytes(method, data), options)));
}

std::future<rpcenv::AnyMessage> begin_ask(const RpcEndpointRef& ref, const rpcenv::AnyMessage& request,
                                          const AskOptions& options) {
  return ref.ask(request, options, boost::asio::use_future);
}

RpcError failure_of(std::future<rpcenv::AnyMessage>& reply) {
  if (reply.wait_for(patience) != std::future_status::ready) throw std::runtime_error("the ask is not decided");
  return error_of([&] { reply.get(); });
}

RpcEndpointRef pass_to(RpcEnv& env, const RpcEndpointRef& ref) {
  const auto message =
      rpcenv::make_message<Introduce>([&](Introduce::Builder introduce) { ref.write_to(introduce.initRef()); });
  return env.ref(message->getRef());
}

Pair::Pair(RpcConf server_conf, RpcConf client_conf)
    : server(named(std::move(server_conf), "server", false)), client(named(std::move(client_conf), "client", true)) {}

}  // namespace test
