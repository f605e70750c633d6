#pragma once

#include <string_view>
#include <tuple>

#include <rpcenv/stats.h>

namespace rpcenv::detail {

/// A statistic that Prometheus gets too, as `rpcenv_NAME`. A name that ends in `_total` is a counter's.
template <typename Member>
struct Metric {
  Member member;
  std::string_view name;
  std::string_view help;
};
template <typename Member>
Metric(Member, std::string_view, std::string_view) -> Metric<Member>;

/// The members of `T`, in the order of their fields in stats.capnp. The wire, the JSON and the metrics all go by this.
template <typename T>
inline constexpr std::tuple statistics{};

template <>
inline constexpr std::tuple statistics<EnvStats>{
    &EnvStats::self,
    Metric{&EnvStats::uptime, "uptime_seconds", "Time since the env started."},
    Metric{&EnvStats::shared_threads, "shared_threads", "Threads of the shared loop."},
    &EnvStats::io_threads,
    Metric{&EnvStats::bytes_sent, "sent_bytes_total", "Bytes written to peers."},
    Metric{&EnvStats::bytes_received, "received_bytes_total", "Bytes read from peers."},
    Metric{&EnvStats::pending_asks, "pending_asks", "Calls that have not completed, with look-ups and watches."},
    Metric{&EnvStats::late_replies, "late_replies_total", "Replies to asks that had already ended."},
    Metric{&EnvStats::dead_letters, "dead_letters_total", "One-way messages that this env dropped."},
    Metric{&EnvStats::failed_asks, "failed_asks_total", "Calls made here that failed."},
    &EnvStats::endpoints,
    &EnvStats::peers,
    Metric{&EnvStats::disconnects, "disconnects_total", "Connections that have ended. peer_lost counts losses."},
    &EnvStats::last_disconnects,
    Metric{&EnvStats::refused_handshakes, "refused_handshakes_total", "Connections refused in their handshake."},
};

template <>
inline constexpr std::tuple statistics<EndpointStats>{
    &EndpointStats::name,
    Metric{&EndpointStats::own_threads, "endpoint_own_threads", "0 if it runs on the shared loop."},
    Metric{&EndpointStats::is_stuck, "endpoint_stuck", "1 if something has run past its slow handler time."},
    Metric{&EndpointStats::is_full, "endpoint_full", "1 if senders wait for room in its inbox."},
    &EndpointStats::is_stopping,
    Metric{&EndpointStats::queued_messages, "endpoint_queued_messages", "Messages in its inbox."},
    Metric{&EndpointStats::queued_bytes, "endpoint_queued_bytes", "Bytes in its inbox."},
    Metric{&EndpointStats::byte_limit, "endpoint_limit_bytes", "What its senders may have beyond their windows."},
    &EndpointStats::lent_bytes,
    Metric{&EndpointStats::waiting_senders, "endpoint_waiting_senders", "Envs that wait for room in its inbox."},
    Metric{&EndpointStats::asks, "endpoint_asks_total", "Asks that have left its inbox."},
    Metric{&EndpointStats::sends, "endpoint_sends_total", "One-way messages that have left its inbox."},
    Metric{&EndpointStats::failures, "endpoint_failures_total", "Errors that reached on_error."},
    Metric{&EndpointStats::queue_time, "endpoint_queue_seconds", "Time from arrival to the handler, sampled."},
    Metric{&EndpointStats::handler_time, "endpoint_handler_seconds", "Time in the handler, sampled."},
    &EndpointStats::running,
    &EndpointStats::handlers,
    Metric{&EndpointStats::callbacks, "endpoint_callbacks_total", "Callbacks, timers and events that it has run."},
    Metric{&EndpointStats::callback_time, "endpoint_callback_seconds", "Time in those, sampled."},
    &EndpointStats::status,
    &EndpointStats::status_age,
};

template <>
inline constexpr std::tuple statistics<HandlerStats>{
    &HandlerStats::handler,
    Metric{&HandlerStats::calls, "handler_calls_total", "Requests that have left the inbox."},
    Metric{&HandlerStats::failures, "handler_failures_total", "Failed asks, or messages for which it threw."},
    Metric{&HandlerStats::answer_time, "handler_answer_seconds", "Time from a request's arrival to its end, sampled."},
    Metric{&HandlerStats::open_calls, "handler_open_calls", "Requests in a coroutine, a kept context or a stream."},
    &HandlerStats::oldest_open,
};

// Their metrics are over all peers: the sum of a count, and the longest of a duration.
template <>
inline constexpr std::tuple statistics<PeerStats>{
    &PeerStats::peer,
    Metric{&PeerStats::round_trip, "peers_longest_round_trip_seconds", "As TCP measures it."},
    &PeerStats::bytes_sent,
    &PeerStats::bytes_received,
    Metric{&PeerStats::outbox_bytes, "peers_outbox_bytes", "Requests queued for peers."},
    Metric{&PeerStats::unsent_reply_bytes, "peers_unsent_reply_bytes", "Replies queued for peers."},
    Metric{&PeerStats::endpoints_short_of_credit, "peers_endpoints_short_of_credit", "Remote inboxes that are full."},
    Metric{&PeerStats::credit_wait, "peers_longest_credit_wait_seconds", "Total time without credit."},
    Metric{&PeerStats::pending_asks, "peers_pending_asks", "Asks to peers that have not completed."},
    &PeerStats::awaited_replies,
    Metric{&PeerStats::oldest_ask_age, "peers_oldest_ask_seconds", "The age of the oldest of those."},
    &PeerStats::oldest_ask_endpoint,
    Metric{&PeerStats::last_heard, "peers_longest_silence_seconds", "Time since a peer's last byte."},
    &PeerStats::has_missed_ping,
};

template <>
inline constexpr std::tuple statistics<Histogram>{&Histogram::bounds, &Histogram::counts, &Histogram::sum};
template <>
inline constexpr std::tuple statistics<RunningHandler>{&RunningHandler::what, &RunningHandler::age,
                                                       &RunningHandler::process_id, &RunningHandler::thread_id};
template <>
inline constexpr std::tuple statistics<OpenCall>{&OpenCall::sender, &OpenCall::age};
template <>
inline constexpr std::tuple statistics<EndpointStatus>{
    &EndpointStatus::figures, &EndpointStatus::columns, &EndpointStatus::rows,  &EndpointStatus::problem,
    &EndpointStatus::title,   &EndpointStatus::outcome, &EndpointStatus::tables};
template <>
inline constexpr std::tuple statistics<EndpointStatus::Table>{
    &EndpointStatus::Table::title, &EndpointStatus::Table::columns, &EndpointStatus::Table::rows,
    &EndpointStatus::Table::omitted};
template <>
inline constexpr std::tuple statistics<EndpointStatus::Figure>{
    &EndpointStatus::Figure::name, &EndpointStatus::Figure::value, &EndpointStatus::Figure::goal};
template <>
inline constexpr std::tuple statistics<Disconnect>{&Disconnect::peer, &Disconnect::age, &Disconnect::code,
                                                   &Disconnect::why};

}  // namespace rpcenv::detail
