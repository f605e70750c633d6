#pragma once

#include <memory>

#include "transport/network.h"
#include "transport/network_options.h"

namespace rpcenv {

/// A network on the system's sockets. Throws `io_error` or `invalid_argument`, saying what to change.
std::unique_ptr<Network> open_socket_network(const NetworkOptions& options, Network::Warn warn);

}  // namespace rpcenv
