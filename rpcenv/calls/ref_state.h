#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include <rpcenv/rpc_endpoint_ref.h>

#include "rpcenv/calls/targets.h"
#include "transport/peers/route.h"

namespace rpcenv::detail {

/// A base of `RefState`, and not a member, so that the env outlives the link that the route remembers.
struct RefsEnv {
  const std::shared_ptr<Caller> caller;
};

/// What all copies of an `RpcEndpointRef` share.
struct RefState final : RefsEnv, Route {
  RefState(std::shared_ptr<Caller> user, std::string name, PeerId host, const std::optional<RpcAddress>& to_dial,
           std::optional<RpcAddress> to_write, std::string_view its_machine, std::uint64_t number)
      : RefsEnv{std::move(user)},
        Route(std::move(name), host, to_dial, !to_dial && to_write),
        advertised(std::move(to_write)),
        machine(advertised && advertised->is_loopback() ? its_machine : ""),
        registration(number) {}
  /// For a ref with several addresses, which is never itself the route of a message.
  RefState(std::shared_ptr<Caller> user, std::shared_ptr<Targets> several)
      : RefsEnv{std::move(user)},
        Route(several->all().name(), {}, several->all().address()),
        targets(std::move(several)) {}

  /// Throws `invalid_argument` if `ref` is empty.
  static const std::shared_ptr<const RefState>& of(const RpcEndpointRef& ref);
  /// The same, or that of the present target if it has several addresses.
  static std::shared_ptr<const RefState> present(const RpcEndpointRef& ref);
  /// The ref in `field`, dialling `to_dial` if there is one. Throws `invalid_argument` if the field holds none.
  static RpcEndpointRef read(std::shared_ptr<Caller> caller, EndpointRef::Reader field,
                             const std::optional<RpcAddress>& to_dial);
  static void write(const RpcEndpointRef& ref, EndpointRef::Builder field);

  const std::optional<RpcAddress> advertised;  ///< What `write_to` passes on, which may not be what this env dials.
  const std::string machine;                   ///< Where that means its env, if it is loopback. Empty for anywhere.
  const std::uint64_t registration = 0;        ///< Tells endpoints apart that had the same name in turn.
  const std::shared_ptr<Targets> targets;      ///< Null unless it has several addresses.
};

}  // namespace rpcenv::detail
