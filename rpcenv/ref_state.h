#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include <rpcenv/rpc_endpoint_ref.h>

#include "transport/route.h"

namespace rpcenv::detail {

struct RefState final : Route {
  RefState(std::shared_ptr<EnvCore> user, std::string name, PeerId host, std::optional<RpcAddress> to_dial,
           std::optional<RpcAddress> to_write, std::uint64_t number)
      : Route(std::move(name), host, std::move(to_dial)),
        env(std::move(user)),
        advertised(std::move(to_write)),
        registration(number) {}

  /// Throws `invalid_argument` if `ref` is empty.
  static const std::shared_ptr<const RefState>& of(const RpcEndpointRef& ref);
  /// The ref in `field`, dialling `to_dial` if there is one. Throws `invalid_argument` if the field holds none.
  static RpcEndpointRef read(std::shared_ptr<EnvCore> env, EndpointRef::Reader field,
                             const std::optional<RpcAddress>& to_dial);

  const std::shared_ptr<EnvCore> env;
  const std::optional<RpcAddress> advertised;
  const std::uint64_t registration;
};

}  // namespace rpcenv::detail
