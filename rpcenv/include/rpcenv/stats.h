// What an env tells about itself. Later releases may add members at the end of each struct.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <rpcenv/peer.h>
#include <rpcenv/rpc_error.h>

namespace rpcenv {

/// Durations since the endpoint started. Past some thousands a second they are sampled, and each sample is counted for
/// all that it stands for.
struct Histogram {
  std::vector<std::chrono::nanoseconds> bounds = {};  ///< The upper end of each bucket but the last, rising.
  std::vector<std::uint64_t> counts = {};             ///< One for each bucket.
  std::chrono::nanoseconds sum = {};

  std::uint64_t count() const noexcept;
  /// An estimate of the duration that `fraction` of all stay within. Zero if there are none.
  std::chrono::nanoseconds quantile(double fraction) const noexcept;
};

/// What one thread is doing for an endpoint.
struct RunningHandler {
  std::string what = {};  ///< The `HandlerInfo::name` of a message's handler, or such as "on_start" or "callback".
  std::chrono::nanoseconds age = {};
};

struct EndpointStats {
  std::string name = {};
  std::size_t own_threads = 0;  ///< 0 if it runs on the shared loop.
  bool is_stuck = false;        ///< Something has been running for longer than its slow handler time.
  bool is_full = false;         ///< Senders wait for room in its inbox.
  bool is_stopping = false;     ///< Its name is free, and `on_stop` has yet to end.

  std::size_t queued_messages = 0;  ///< Asks and one-way messages whose turn has not come.
  std::size_t queued_bytes = 0;     ///< What those are charged: their bytes, and 128 for each.
  std::size_t byte_limit = 0;       ///< `spark.rpc.inbox.maxSize`.
  std::size_t lent_bytes = 0;       ///< How much of that limit its senders have borrowed, beyond their windows.
  std::size_t waiting_senders = 0;  ///< Envs that wait for room.

  std::uint64_t asks = 0;      ///< Those whose turn has come.
  std::uint64_t sends = 0;     ///< The same for one-way messages.
  std::uint64_t failures = 0;  ///< What reached `on_error`.
  Histogram queue_time = {};
  Histogram handler_time = {};               ///< For a coroutine, until it first suspends.
  std::vector<RunningHandler> running = {};  ///< Oldest first.
};

/// Its totals are those of the present connection.
struct PeerStats {
  Peer peer = {};
  std::chrono::nanoseconds round_trip = {};  ///< TCP's shortest of late: a frozen process does not show here.
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;

  std::size_t outbox_bytes = 0;  ///< Requests that are queued for it.
  std::size_t unsent_reply_bytes = 0;
  std::size_t endpoints_short_of_credit = 0;  ///< Its endpoints for which messages wait here for credit.
  std::chrono::nanoseconds credit_wait = {};  ///< The total time for which any did.

  std::size_t pending_asks = 0;     ///< Asks to its endpoints that are not decided.
  std::size_t awaited_replies = 0;  ///< Calls that have been written to it and not answered, with look-ups and watches.
  std::chrono::nanoseconds oldest_ask_age = {};
  std::string oldest_ask_endpoint = {};
};

struct EnvStats {
  Peer self = {};
  std::chrono::nanoseconds uptime = {};
  std::size_t shared_threads = 0;
  std::size_t io_threads = 0;
  std::uint64_t bytes_sent = 0;  ///< On all connections so far, before encryption.
  std::uint64_t bytes_received = 0;
  std::size_t pending_asks = 0;    ///< With look-ups, watches and sends that wait for a place.
  std::uint64_t late_replies = 0;  ///< Replies to asks that had been decided.
  std::map<ErrorCode, std::uint64_t> dead_letters = {};
  std::map<ErrorCode, std::uint64_t> failed_asks = {};
  std::vector<EndpointStats> endpoints = {};  ///< By name.
  std::vector<PeerStats> peers = {};          ///< Those that are connected, by name.
};

/// What the status server gives at /status.json and at /metrics, for an application that has a server of its own.
std::string to_json(const EnvStats& stats);
std::string to_prometheus(const EnvStats& stats);

struct HandlerInfo {
  /// The C++ name of its message's struct, or `Bytes(METHOD)`.
  std::string name = {};
  bool is_ask = false;
  std::uint64_t type_id = 0;
  std::string method = {};  ///< For `Bytes`. Empty if it takes any.
};

struct EndpointInfo {
  std::string name = {};
  std::vector<HandlerInfo> handlers = {};  ///< In the order in which they were added.
};

}  // namespace rpcenv
