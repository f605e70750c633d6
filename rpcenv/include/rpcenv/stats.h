// What an env tells about itself. Later releases may add members at the end of each struct.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <rpcenv/endpoint_status.h>
#include <rpcenv/peer.h>
#include <rpcenv/rpc_error.h>

namespace rpcenv {

/// Durations since the endpoint started. Above a few thousand a second they are sampled, and each sample is weighted so
/// that the counts stay right.
struct Histogram {
  std::vector<std::chrono::nanoseconds> bounds = {};  ///< The upper end of each bucket but the last, rising.
  std::vector<std::uint64_t> counts = {};             ///< One for each bucket.
  std::chrono::nanoseconds sum = {};                  ///< Of all durations.

  /// How many durations there are in all.
  std::uint64_t count() const noexcept;
  /// An estimate of the duration that `fraction` of all stay within. Zero if there are none.
  std::chrono::nanoseconds quantile(double fraction) const noexcept;
};

/// What one thread is doing for an endpoint.
struct RunningHandler {
  std::string what = {};  ///< The `HandlerInfo::name` of a message's handler, or such as "on_start" or "callback".
  std::chrono::nanoseconds age = {};  ///< How long it has been running.
  int process_id = 0;                 ///< For a debugger. 0 in a simulation.
  int thread_id = 0;                  ///< The same.
};

/// One handler of an endpoint.
struct HandlerInfo {
  /// The C++ name of its message's struct, or `Bytes(METHOD)`.
  std::string name = {};
  bool is_ask = false;        ///< Or else it takes one-way messages.
  std::uint64_t type_id = 0;  ///< The Cap'n Proto id of its message's struct.
  std::string method = {};    ///< For `Bytes`. Empty if it takes any.
  bool is_stream = false;     ///< Whether the asks that it takes are those that open a stream.

  /// "send", "ask" or "stream".
  const char* kind() const noexcept { return is_stream ? "stream" : is_ask ? "ask" : "send"; }
};

/// A request that is still open after its handler returned: a coroutine, a kept call context or a stream.
struct OpenCall {
  Peer sender = {};                   ///< The env that it came from.
  std::chrono::nanoseconds age = {};  ///< Since it arrived.
};

/// What has become of the requests for one handler. An ask ends with its answer, and a one-way message with its
/// handler.
struct HandlerStats {
  HandlerInfo handler = {};  ///< Which one.
  std::uint64_t calls = 0;   ///< Requests taken from the inbox.
  /// Asks that ended in an error: `send_failure`, `decline`, an exception, a dropped context, or a deadline that passed
  /// in the inbox. For one-way messages, the exceptions of the handler.
  std::uint64_t failures = 0;
  Histogram answer_time = {};              ///< From the arrival of a request to its end.
  std::size_t open_calls = 0;              ///< How many are open.
  std::vector<OpenCall> oldest_open = {};  ///< The first 10 of those, oldest first.
};

/// What one endpoint has been given, and what it is doing.
struct EndpointStats {
  std::string name = {};        ///< What it is registered as.
  std::size_t own_threads = 0;  ///< 0 if it runs on the shared loop.
  bool is_stuck = false;        ///< Something has been running for longer than its slow handler time.
  bool is_full = false;         ///< Senders wait for room in its inbox.
  bool is_stopping = false;     ///< Its stop has begun, and `on_stop` has yet to end.

  std::size_t queued_messages = 0;  ///< Asks and one-way messages in the inbox.
  std::size_t queued_bytes = 0;     ///< Their bytes, plus 128 for each.
  std::size_t byte_limit = 0;       ///< `spark.rpc.inbox.maxSize`.
  std::size_t lent_bytes = 0;       ///< The part of that limit granted to senders, beyond their 256 KiB each.
  std::size_t waiting_senders = 0;  ///< Envs that wait for room.

  std::uint64_t asks = 0;                    ///< Asks taken from the inbox.
  std::uint64_t sends = 0;                   ///< One-way messages taken from the inbox.
  std::uint64_t failures = 0;                ///< What reached `on_error`.
  Histogram queue_time = {};                 ///< From the arrival of a message to the start of its handler.
  Histogram handler_time = {};               ///< For a coroutine, until it first suspends.
  std::vector<RunningHandler> running = {};  ///< Oldest first.

  std::vector<HandlerStats> handlers = {};  ///< In the order in which they were added.
  /// Runs of other work: ask completions, resumed coroutines, timers, posted work and events.
  std::uint64_t callbacks = 0;
  Histogram callback_time = {};              ///< How long each of those took.
  EndpointStatus status = {};                ///< What it last published.
  std::chrono::nanoseconds status_age = {};  ///< Since then. Zero if it never has.
};

/// What one env knows of a connected peer. The totals are those of the present connection.
struct PeerStats {
  Peer peer = {};                            ///< The other env.
  std::chrono::nanoseconds round_trip = {};  ///< TCP's recent minimum. A frozen process does not show here.
  std::uint64_t bytes_sent = 0;              ///< Before encryption.
  std::uint64_t bytes_received = 0;          ///< After decryption.

  std::size_t outbox_bytes = 0;               ///< Requests that are queued for it.
  std::size_t unsent_reply_bytes = 0;         ///< Replies that are queued for it.
  std::size_t endpoints_short_of_credit = 0;  ///< Its endpoints whose inbox has no room for our messages yet.
  std::chrono::nanoseconds credit_wait = {};  ///< The total time for which any did.

  std::size_t pending_asks = 0;     ///< Asks to its endpoints that have not completed.
  std::size_t awaited_replies = 0;  ///< Calls that have been written to it and not answered, with look-ups and watches.
  std::chrono::nanoseconds oldest_ask_age = {};  ///< Of the oldest of the pending asks, or zero.
  std::string oldest_ask_endpoint = {};          ///< The name that this ask went to.

  std::chrono::nanoseconds last_heard = {};  ///< How long ago its last byte came.
  bool has_missed_ping = false;              ///< Silent for over 1.25 ping intervals: frozen, or cut off.
};

/// The end of one connection.
struct Disconnect {
  Peer peer = {};                       ///< The other env.
  std::chrono::nanoseconds age = {};    ///< How long ago it was.
  ErrorCode code = ErrorCode::unknown;  ///< As `on_disconnected` was told: `peer_lost` is a loss.
  std::string why = {};                 ///< The text of that error.
};

/// A snapshot of one env.
struct EnvStats {
  Peer self = {};                                        ///< The env itself.
  std::chrono::nanoseconds uptime = {};                  ///< Since it started.
  std::size_t shared_threads = 0;                        ///< Those of its shared loop.
  std::size_t io_threads = 0;                            ///< Those that read and write its sockets.
  std::uint64_t bytes_sent = 0;                          ///< On all connections so far, before encryption.
  std::uint64_t bytes_received = 0;                      ///< On all connections so far, after decryption.
  std::size_t pending_asks = 0;                          ///< With look-ups, watches and sends that wait for room.
  std::uint64_t late_replies = 0;                        ///< Replies to asks that had already completed.
  std::map<ErrorCode, std::uint64_t> dead_letters = {};  ///< One-way messages that it has dropped, by reason.
  std::map<ErrorCode, std::uint64_t> failed_asks = {};   ///< Its calls that have failed, by reason.
  std::vector<EndpointStats> endpoints = {};             ///< By name.
  std::vector<PeerStats> peers = {};                     ///< Those that are connected, by name.
  std::map<ErrorCode, std::uint64_t> disconnects = {};   ///< How many there have been, by reason.
  std::vector<Disconnect> last_disconnects = {};         ///< The last 100, newest first.
  /// Connections to it that it has turned away: for their security, cluster or protocol, or at a limit.
  std::uint64_t refused_handshakes = 0;
};

/// What the status server gives at /status.json, for an application that has a server of its own.
std::string to_json(const EnvStats& stats);
/// What the status server gives at /metrics.
std::string to_prometheus(const EnvStats& stats);

/// One endpoint, as `RpcEnv::list_endpoints` gives it.
struct EndpointInfo {
  std::string name = {};                   ///< What it is registered as.
  std::vector<HandlerInfo> handlers = {};  ///< In the order in which they were added.
};

}  // namespace rpcenv
