#include "rpcenv/calls/verifier_requests.h"

#include <rpcenv/message_builder.h>

#include "rpcenv/calls/internal.capnp.h"
#include "rpcenv/calls/ref_state.h"
#include "rpcenv/calls/reserved_names.h"
#include "rpcenv/stats/stats_codec.h"
#include "serialization/base/capnp_text.h"

namespace rpcenv::detail {
namespace {

EndpointInfo read_endpoint(wire::ListEndpoints::Endpoint::Reader endpoint) {
  EndpointInfo info{endpoint.getName()};
  for (const auto handler : endpoint.getHandlers()) {
    info.handlers.push_back({handler.getName(), handler.getIsAsk(), handler.getType(),
                             std::string(view(handler.getMethod())), handler.getIsStream()});
  }
  return info;
}

template <typename T>
CallRequest question(PeerId peer, const std::optional<RpcAddress>& address, Message<T> request,
                     const AskOptions& options) {
  return {CallKind::question, std::make_shared<Route>(std::string(verifier_name), peer, address),
          std::move(request).body(), type_id<Reply<T>>(), options};
}

}  // namespace

CallRequest look_up_request(const RpcEndpointAddress& target, const AskOptions& options) {
  auto request = make_message<wire::LookUp>([&](wire::LookUp::Builder look_up) {
    look_up.setName(target.name());
    look_up.setWait(options.waits_for_peer());
  });
  return question({}, target.address(), std::move(request), options);
}

RpcEndpointRef ref_in(BodyPtr reply, const RpcEndpointAddress& target, Caller& caller) {
  return RefState::read(caller.share(), Message<wire::LookUp::Reply>(std::move(reply))->getRef(), target.address());
}

CallRequest watch_request(const Route& route, std::uint64_t registration) {
  auto request = make_message<wire::Watch>([&](wire::Watch::Builder watch) {
    watch.setPeer(static_cast<std::uint64_t>(route.peer));
    watch.setRegistration(registration);
  });
  return question(route.peer, route.address, std::move(request), Duration::max());
}

CallRequest echo_request(const RpcAddress& address, const AskOptions& options) {
  return question({}, address, make_message<wire::Echo>(), options);
}

std::vector<EndpointInfo> list_endpoints(Caller& caller, const RpcAddress& address, const AskOptions& options) {
  const Message<wire::ListEndpoints::Reply> reply(
      caller.await(question({}, address, make_message<wire::ListEndpoints>(), options)));
  std::vector<EndpointInfo> endpoints;
  for (const auto endpoint : reply->getEndpoints()) endpoints.push_back(read_endpoint(endpoint));
  return endpoints;
}

EnvStats fetch_stats(Caller& caller, const RpcAddress& address, const AskOptions& options) {
  const Message<wire::GetStats::Reply> reply(
      caller.await(question({}, address, make_message<wire::GetStats>(), options)));
  return decode_stats(*reply);
}

}  // namespace rpcenv::detail
