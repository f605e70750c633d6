#include "rpcenv/verifier/verifier.h"

#include <rpcenv/rpc_endpoint.h>

#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/ref_state.h"
#include "rpcenv/calls/verifier_requests.h"
#include "rpcenv/endpoints/hosted_endpoint.h"
#include "rpcenv/endpoints/incoming_call.h"
#include "rpcenv/stats/stats_codec.h"
#include "rpcenv/verifier/parked_calls.h"
#include "serialization/base/capnp_text.h"
#include "serialization/base/names.h"

namespace rpcenv::detail {
namespace {

void write_endpoint(const EndpointInfo& endpoint, wire::ListEndpoints::Endpoint::Builder out) {
  out.setName(endpoint.name);
  auto handlers = out.initHandlers(endpoint.handlers.size());
  for (unsigned i = 0; const HandlerInfo& info : endpoint.handlers) {
    auto handler = handlers[i++];
    handler.setName(info.name);
    handler.setIsAsk(info.is_ask);
    handler.setIsStream(info.is_stream);
    handler.setType(info.type_id);
    handler.setMethod(info.method);
  }
}

class Verifier final : public ThreadSafeRpcEndpoint {
 public:
  Verifier(RpcEnv& handle, const EndpointTable& endpoints, const StatsSources& stats)
      : ThreadSafeRpcEndpoint(handle),
        endpoints_(endpoints),
        stats_(stats),
        caller_(HostedEndpoint::of(*this)->home()) {
    receive_and_reply<wire::LookUp>(
        [this](const Message<wire::LookUp>& request, const RpcCallContext<wire::LookUp>& call) {
          look_up(std::string(view(request->getName())), request->getWait(), call);
        });
    receive_and_reply<wire::Watch>(
        [this](const Message<wire::Watch>& request, const RpcCallContext<wire::Watch>& call) {
          if (PeerId{request->getPeer()} != env().self().id) {
            return IncomingCall::of(call).fail({ErrorCode::peer_lost, "its process has been restarted"});
          }
          const RpcEndpointRef named = request->getRegistration() == 0 ? ref_of(request->getName()) : RpcEndpointRef();
          const std::uint64_t registration = named ? RefState::of(named)->registration : request->getRegistration();
          if (endpoints_.has_finished(registration)) return tell_of_stop(call);
          park(watches_, registration, call);
        });
    receive_and_reply<wire::Echo>(
        [](const Message<wire::Echo>&, const RpcCallContext<wire::Echo>& call) { call.reply(); });
    receive_and_reply<wire::ListEndpoints>(
        [this](const Message<wire::ListEndpoints>&, const RpcCallContext<wire::ListEndpoints>& call) { list(call); });
    receive_and_reply<wire::GetStats>(
        [this](const Message<wire::GetStats>&, const RpcCallContext<wire::GetStats>& call) {
          call.reply(encode_stats(take_snapshot(stats_)));
        });
  }

  /// An endpoint has been registered, or has stopped.
  void on_change(const RpcEndpointRef& ref) {
    const std::uint64_t registration = RefState::of(ref)->registration;
    if (const RpcEndpointRef current = ref_of(ref.name())) {
      look_ups_.answer(ref.name(), [&](const auto& call) { reply_with(current, call); });
    }
    if (endpoints_.has_finished(registration)) watches_.answer(registration, tell_of_stop);
  }

 private:
  // The watcher hears of the stop only after the endpoint's last replies.
  static void tell_of_stop(const RpcCallContext<wire::Watch>& call) {
    IncomingCall::of(call).set_mode(ReplyMode::after_others);
    call.reply();
  }

  static void reply_with(const RpcEndpointRef& ref, const RpcCallContext<wire::LookUp>& call) {
    call.reply([&](wire::LookUp::Reply::Builder reply) { ref.write_to(reply.initRef()); });
  }

  template <typename Key, typename Request>
  void park(ParkedCalls<Key, Request>& parked, const Key& key, const RpcCallContext<Request>& call) {
    const auto limit = static_cast<std::size_t>(caller_.conf().max_watches);
    if (parked.add(key, call, call.sender() == env().self() ? SIZE_MAX : limit)) return;
    IncomingCall::of(call).fail(
        {ErrorCode::overloaded, fmt::format("this env has {} such calls waiting there (spark.rpc.maxWatches)", limit)});
  }

  // Empty unless an endpoint has the name now.
  RpcEndpointRef ref_of(const std::string& name) const {
    const auto endpoint = endpoints_.find(name);
    return endpoint ? endpoint->self() : RpcEndpointRef();
  }

  void look_up(const std::string& name, bool wait, const RpcCallContext<wire::LookUp>& call) {
    check_endpoint_name(name);
    const bool is_stopping = caller_.state().is_stopping();
    const RpcEndpointRef ref = ref_of(name);
    if (ref && (!is_stopping || call.sender() == env().self())) return reply_with(ref, call);
    if (is_stopping) return IncomingCall::of(call).fail({ErrorCode::peer_stopped, "it is shutting down"});
    if (wait) return park(look_ups_, name, call);
    const auto& address = env().address();
    const std::string url = address ? fmt::format(" ({})", RpcEndpointAddress(*address, name).to_spark_url()) : "";
    IncomingCall::of(call).fail(
        {ErrorCode::not_found, fmt::format("there is no endpoint named {}{}", quote(name), url)});
  }

  void list(const RpcCallContext<wire::ListEndpoints>& call) const {
    const std::vector<EndpointInfo> endpoints = endpoints_.list();
    call.reply([&](wire::ListEndpoints::Reply::Builder reply) {
      auto list = reply.initEndpoints(endpoints.size());
      for (unsigned i = 0; i < list.size(); ++i) write_endpoint(endpoints[i], list[i]);
    });
  }

  const EndpointTable& endpoints_;
  const StatsSources& stats_;
  const Caller& caller_;
  ParkedCalls<std::string, wire::LookUp> look_ups_;
  ParkedCalls<std::uint64_t, wire::Watch> watches_;
};

}  // namespace

std::vector<EndpointInfo> decode_endpoints(wire::ListEndpoints::Reply::Reader reply) {
  std::vector<EndpointInfo> endpoints;
  for (const auto endpoint : reply.getEndpoints()) {
    auto& handlers = endpoints.emplace_back(EndpointInfo{endpoint.getName()}).handlers;
    for (const auto one : endpoint.getHandlers())
      handlers.push_back(
          {one.getName(), one.getIsAsk(), one.getType(), std::string(view(one.getMethod())), one.getIsStream()});
  }
  return endpoints;
}

void start_verifier(RpcEnv& env, EndpointTable& endpoints, const StatsSources& stats,
                    std::shared_ptr<MessageLoop> loop) {
  const auto verifier = std::make_shared<Verifier>(env, endpoints, stats);
  endpoints.add(std::string(verifier_name), verifier, EndpointTable::Owner::library, std::move(loop));
  // It stops after every endpoint that it is told of.
  endpoints.set_observer([told = verifier.get()](const RpcEndpointRef& ref) {
    HostedEndpoint::of(*told)->post([told, ref] { told->on_change(ref); });
  });
}

}  // namespace rpcenv::detail
