#include "rpcenv/calls/ref_state.h"

#include <algorithm>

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
  const auto is_usable = [&](const RpcAddress& address, capnp::Text::Reader machine) {
    const std::string_view here = caller->platform().machine();
    return !address.is_loopback() || machine.size() == 0 || here.empty() || view(machine) == here;
  };
  const auto dialling = [&](const std::optional<RpcAddress>& address) {
    return std::make_shared<RefState>(caller, std::string(view(field.getName())), PeerId{field.getPeer()}, address,
                                      advertised, view(field.getMachine()), field.getRegistration(), field.getPinned());
  };
  if (to_dial) return RpcEndpointRef(dialling(to_dial));

  std::vector<RpcAddress> several;
  for (const auto url : field.getAddresses()) several.push_back(RpcAddress::parse(view(url)));
  const auto is_usable_among_several = [&](const RpcAddress& one) {
    return is_usable(one, field.getAddressesMachine());
  };
  if (several.size() < 2 || !std::ranges::all_of(several, is_usable_among_several))
    return RpcEndpointRef(
        dialling(advertised && is_usable(*advertised, field.getMachine()) ? advertised : std::nullopt));

  auto targets = std::make_shared<Targets>(RpcEndpointAddress::any_of(several, view(field.getName())));
  const std::vector<RpcAddress>& distinct = targets->all().addresses();
  if (field.getPresent() >= distinct.size())
    throw RpcError(ErrorCode::invalid_argument, "the ref's present address is not among its addresses");
  targets->move_to({field.getPresent(), dialling(distinct[field.getPresent()])});
  return RpcEndpointRef(std::make_shared<RefState>(std::move(caller), std::move(targets)));
}

RpcEndpointRef RefState::pinned_to(std::string_view name, std::uint64_t number) const {
  check_endpoint_name(name);
  return RpcEndpointRef(
      std::make_shared<RefState>(caller, std::string(name), peer, address, advertised, machine, number, true));
}

void RefState::write(const RpcEndpointRef& ref, EndpointRef::Builder field) {
  const auto& whole = of(ref);
  if (whole->targets) whole->caller->state().check_not_inherited();
  const auto [index, state] = whole->targets ? whole->targets->present() : Targets::Present{0, whole};
  field.setName(state->lane);
  field.setPeer(static_cast<std::uint64_t>(state->peer));
  field.setHost(state->advertised ? state->advertised->host() : std::string());
  field.setPort(state->advertised ? state->advertised->port() : 0);
  field.setRegistration(state->registration);
  field.setPinned(state->is_pinned);
  if (!state->machine.empty()) field.setMachine(state->machine);
  if (!whole->targets) return;

  const std::vector<RpcAddress>& several = whole->targets->all().addresses();
  auto urls = field.initAddresses(several.size());
  for (unsigned i = 0; i < urls.size(); ++i) urls.set(i, several[i].to_spark_url());
  field.setPresent(index);
  if (std::ranges::any_of(several, &RpcAddress::is_loopback))
    field.setAddressesMachine(std::string(whole->caller->platform().machine()));
}

}  // namespace rpcenv::detail
