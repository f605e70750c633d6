// What `RpcEnv::stats` gives. Later releases may add members.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <rpcenv/peer.h>
#include <rpcenv/rpc_error.h>

namespace rpcenv {

struct EndpointStats {
  std::string name = {};
  std::size_t own_threads = 0;      ///< 0 if it runs on the shared loop.
  std::uint64_t failures = 0;       ///< What reached `on_error`.
  std::size_t byte_limit = 0;       ///< `spark.rpc.inbox.maxSize`.
  std::size_t lent_bytes = 0;       ///< How much of that limit its senders have borrowed, beyond their windows.
  std::size_t waiting_senders = 0;  ///< Envs that wait for room in its inbox.
};

struct PeerStats {
  Peer peer = {};
  std::size_t outbox_bytes = 0;  ///< Requests that are queued for it.
  std::size_t unsent_reply_bytes = 0;
  std::size_t endpoints_short_of_credit =
      0;  ///< Its endpoints for which messages wait here, as their inboxes are full.
  std::size_t awaited_replies = 0;
};

struct EnvStats {
  std::size_t shared_threads = 0;
  std::size_t io_threads = 0;
  std::size_t pending_asks = 0;    ///< With look-ups, watches and sends that wait for a place.
  std::uint64_t late_replies = 0;  ///< Replies to asks that had been decided.
  std::map<ErrorCode, std::uint64_t> dead_letters = {};
  std::map<ErrorCode, std::uint64_t> failed_asks = {};
  std::vector<EndpointStats> endpoints = {};  ///< By name.
  std::vector<PeerStats> peers = {};          ///< Those that are connected.
};

}  // namespace rpcenv
