#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <rpcenv/peer.h>
#include <rpcenv/rpc_conf.h>

namespace rpcenv::detail {

/// What a worker reads from its standard input. As text it is KEY=VALUE lines, percent-encoded, and then an empty line.
struct Ticket {
  /// A launcher puts this line first if the worker's standard input and output are a `Tunnel` after the ticket.
  static constexpr std::string_view tunnel_line = "tunnel=1\n";
  static constexpr std::string_view end = "\n\n";

  /// Throws `invalid_argument` if `text` is not a ticket.
  static Ticket parse(std::string_view text);
  std::string to_text() const;

  RpcConf conf;  ///< The worker's, but with the driver's host and bind address.
  std::size_t index = 0;
  std::string token = {};  ///< Lets one process join, once.
  std::string group;       ///< The name of the group's endpoint.
  PeerId driver;
  RpcAddress address;        ///< What the driver advertises.
  RpcAddress local_address;  ///< Where its own machine reaches it.
  std::string machine;       ///< As `Platform::machine` names it.
  bool has_tunnel = false;
};

}  // namespace rpcenv::detail
