#include "rpcenv/calls/ref_state.h"

#include "rpcenv/calls/caller.h"
#include "serialization/base/capnp_text.h"
#include "serialization/base/names.h"

namespace rpcenv::detail {

const std::shared_ptr<const RefState>& RefState::of(const RpcEndpointRef& ref) {
  if (!ref) throw RpcError(ErrorCode::invalid_argument, "an empty RpcEndpointRef cannot be used");
  return ref.state_;
}

std::shared_ptr<const RefState> RefState::present(const RpcEndpointRef& ref) {
  const auto& state = of(ref);
  if (!state->targets) return state;
  state->caller->state().check_not_inherited();
  return state->targets->present().ref;
}

RpcEndpointRef RefState::read(std::shared_ptr<Caller> caller, EndpointRef::Reader field,
                              const std::optional<RpcAddress>& to_dial) {
  if (field.getPeer() == 0) {
    throw RpcError(ErrorCode::invalid_argument, "the field holds no ref: fill it with RpcEndpointRef::write_to");
  }
  check_endpoint_name(view(field.getName()));
  std::optional<RpcAddress> advertised;
  if (field.getHost().size() > 0) advertised.emplace(view(field.getHost()), field.getPort());
  return RpcEndpointRef(std::make_shared<RefState>(std::move(caller), std::string(view(field.getName())),
                                                   PeerId{field.getPeer()}, to_dial ? to_dial : advertised, advertised,
                                                   field.getRegistration()));
}

}  // namespace rpcenv::detail
