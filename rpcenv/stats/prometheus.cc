// A snapshot in Prometheus' text format. Peers come and go without end, so no series is labelled with one.
#include <algorithm>
#include <charconv>
#include <functional>

#include <boost/algorithm/string/replace.hpp>

#include <rpcenv/stats.h>

#include "dispatcher/runtime/clock.h"
#include "serialization/base/text.h"
#include "serialization/frames/failure.h"

namespace rpcenv {
namespace {

std::string number(std::integral auto value) { return std::to_string(value); }

std::string number(double value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), value).ptr};
}

std::string number(Duration value) { return number(std::chrono::duration<double>(value).count()); }

std::string label(const std::string& name, std::string_view value) {
  std::string escaped = as_utf8(value);
  boost::replace_all(escaped, "\\", "\\\\");
  boost::replace_all(escaped, "\"", "\\\"");
  boost::replace_all(escaped, "\n", "\\n");
  return name + "=\"" + escaped + '"';
}

class Exposition {
 public:
  explicit Exposition(const EnvStats& stats) : stats_(stats) {}

  /// Begins a family, which is a counter if its name says so.
  void family(std::string_view name, std::string_view help, std::string_view type = {}) {
    name_ = fmt::format("rpcenv_{}", name);
    if (type.empty()) type = name.ends_with("_total") ? "counter" : "gauge";
    text += fmt::format("# HELP {} {}\n# TYPE {} {}\n", name_, help, name_, type);
  }

  void sample(const std::string& labels, auto value, const std::string& suffix = {}) {
    text += name_ + suffix + (labels.empty() ? " " : '{' + labels + "} ") + number(value) + '\n';
  }

  void single(std::string_view name, std::string_view help, auto value) {
    family(name, help);
    sample({}, value);
  }

  void by_reason(std::string_view name, std::string_view help, std::map<ErrorCode, std::uint64_t> counts) {
    family(name, help);
    // Each from 0, or its first rise would not show.
    for (std::size_t number = 0; number < error_code_count; ++number) {
      const auto code = static_cast<ErrorCode>(number);
      sample(label("reason", to_string(code)), counts[code]);
    }
  }

  void sample(const std::string& labels, const Histogram& histogram) {
    std::uint64_t so_far = 0;
    for (std::size_t i = 0; i < histogram.counts.size(); ++i) {
      const std::string bound = i < histogram.bounds.size() ? number(histogram.bounds[i]) : "+Inf";
      sample(labels + ',' + label("le", bound), so_far += histogram.counts[i], "_bucket");
    }
    sample(labels, histogram.sum, "_sum");
    sample(labels, so_far, "_count");
  }

  void by_endpoint(std::string_view name, std::string_view help, auto figure) {
    family(name, help, type_of<EndpointStats>(figure));
    for (const EndpointStats& one : stats_.endpoints) sample(label("endpoint", one.name), std::invoke(figure, one));
  }

  void by_handler(std::string_view name, std::string_view help, auto figure) {
    family(name, help, type_of<HandlerStats>(figure));
    for (const EndpointStats& endpoint : stats_.endpoints) {
      for (const HandlerStats& one : endpoint.handlers) {
        sample(label("endpoint", endpoint.name) + ',' + label("handler", one.handler.name) + ',' +
                   label("kind", one.handler.kind()),
               std::invoke(figure, one));
      }
    }
  }

  void by_figure(std::string_view name, std::string_view help, double EndpointStatus::Figure::*member) {
    family(name, help);
    for (const EndpointStats& endpoint : stats_.endpoints) {
      for (const EndpointStatus::Figure& one : endpoint.status.figures)
        sample(label("endpoint", endpoint.name) + ',' + label("figure", one.name), one.*member);
    }
  }

  /// Counts are added up, and of durations it is the longest.
  template <typename T>
  void over_peers(std::string_view name, std::string_view help, T PeerStats::*member) {
    T all{};
    for (const PeerStats& one : stats_.peers) all = std::integral<T> ? all + one.*member : std::max(all, one.*member);
    single(name, help, all);
  }

  std::string text;

 private:
  template <typename Of, typename Figure>
  static std::string_view type_of(const Figure& /*figure*/) {
    return std::same_as<Figure, Histogram Of::*> ? "histogram" : "";
  }

  const EnvStats& stats_;
  std::string name_;
};

void add_env(Exposition& out, const EnvStats& stats) {
  out.family("info", "The env's name and version.");
  out.sample(label("name", stats.self.name()) + ',' + label("version", stats.self.version()), 1);
  out.single("uptime_seconds", "Time since the env started.", stats.uptime);
  out.single("shared_threads", "Threads of the shared loop.", stats.shared_threads);
  out.single("sent_bytes_total", "Bytes written to peers.", stats.bytes_sent);
  out.single("received_bytes_total", "Bytes read from peers.", stats.bytes_received);
  out.single("pending_asks", "Calls that are not decided, with look-ups and watches.", stats.pending_asks);
  out.single("late_replies_total", "Replies to asks that had been decided.", stats.late_replies);
  out.single("refused_handshakes_total", "Connections that were turned away in their handshake.",
             stats.refused_handshakes);
  out.by_reason("dead_letters_total", "One-way messages that this env dropped.", stats.dead_letters);
  out.by_reason("failed_asks_total", "Calls made here that failed.", stats.failed_asks);
  out.by_reason("disconnects_total", "Connections that have ended. Those with peer_lost are losses.",
                stats.disconnects);
}

void add_endpoints(Exposition& out, const EnvStats& stats) {
  using E = EndpointStats;
  out.by_endpoint("endpoint_stuck", "1 if something has run for longer than its slow handler time.", &E::is_stuck);
  out.by_endpoint("endpoint_full", "1 if senders wait for room in its inbox.", &E::is_full);
  out.by_endpoint("endpoint_own_threads", "0 if it runs on the shared loop.", &E::own_threads);
  out.by_endpoint("endpoint_queued_messages", "Messages in its inbox.", &E::queued_messages);
  out.by_endpoint("endpoint_queued_bytes", "Bytes in its inbox.", &E::queued_bytes);
  out.by_endpoint("endpoint_limit_bytes", "What it lends its senders beyond their windows.", &E::byte_limit);
  out.by_endpoint("endpoint_waiting_senders", "Envs that wait for room in its inbox.", &E::waiting_senders);
  out.by_endpoint("endpoint_asks_total", "Asks whose turn has come.", &E::asks);
  out.by_endpoint("endpoint_sends_total", "One-way messages whose turn has come.", &E::sends);
  out.by_endpoint("endpoint_failures_total", "Errors that reached on_error.", &E::failures);
  out.by_endpoint("endpoint_running_handlers", "Threads in it.", [](const E& one) { return one.running.size(); });
  out.by_endpoint("endpoint_queue_seconds", "Time from arrival to the handler, sampled.", &E::queue_time);
  out.by_endpoint("endpoint_handler_seconds", "Time in the handler, sampled.", &E::handler_time);
  out.by_endpoint("endpoint_callbacks_total", "Its turns that were no message's.", &E::callbacks);
  out.by_endpoint("endpoint_callback_seconds", "Time in those, sampled.", &E::callback_time);
  out.by_endpoint("endpoint_problem", "1 if it has published a problem.",
                  [](const E& one) { return !one.status.problem.empty(); });
  out.by_figure("endpoint_figure", "A figure that it has published.", &EndpointStatus::Figure::value);
  out.by_figure("endpoint_figure_goal", "The value at which that work is complete, or 0.",
                &EndpointStatus::Figure::goal);
  out.family("endpoint_oldest_running_seconds", "The age of what has been running longest, if anything runs.");
  for (const E& one : stats.endpoints) {
    if (one.running.empty()) continue;
    out.sample(label("endpoint", one.name) + ',' + label("what", one.running[0].what), one.running[0].age);
  }
}

void add_handlers(Exposition& out) {
  using H = HandlerStats;
  out.by_handler("handler_calls_total", "Requests whose turn has come.", &H::calls);
  out.by_handler("handler_failures_total", "Asks answered with an error, or messages for which it threw.",
                 &H::failures);
  out.by_handler("handler_answer_seconds", "Time from the arrival of a request to its end, sampled.", &H::answer_time);
  out.by_handler("handler_open_calls", "Requests in a coroutine, a kept context or a stream.", &H::open_calls);
  out.by_handler("handler_oldest_open_seconds", "The age of the oldest of those, or 0.",
                 [](const H& one) { return one.oldest_open.empty() ? Duration::zero() : one.oldest_open[0].age; });
}

void add_peers(Exposition& out, const EnvStats& stats) {
  using P = PeerStats;
  out.single("peers", "Connected peers.", stats.peers.size());
  out.single("peers_silent", "Those that have missed a ping.",
             std::ranges::count(stats.peers, true, &P::has_missed_ping));
  out.over_peers("peers_longest_silence_seconds", "Time since the last byte from the most silent.", &P::last_heard);
  out.over_peers("peers_outbox_bytes", "Requests queued for peers.", &P::outbox_bytes);
  out.over_peers("peers_unsent_reply_bytes", "Replies queued for peers.", &P::unsent_reply_bytes);
  out.over_peers("peers_endpoints_short_of_credit", "Remote endpoints for which messages wait for credit.",
                 &P::endpoints_short_of_credit);
  out.over_peers("peers_pending_asks", "Asks to peers that are not decided.", &P::pending_asks);
  out.over_peers("peers_oldest_ask_seconds", "The age of the oldest of those.", &P::oldest_ask_age);
  out.over_peers("peers_longest_round_trip_seconds", "As TCP measures it.", &P::round_trip);
  out.over_peers("peers_longest_credit_wait_seconds", "The most that one connection has waited for credit in all.",
                 &P::credit_wait);
}

}  // namespace

std::string to_prometheus(const EnvStats& stats) {
  Exposition out(stats);
  add_env(out, stats);
  add_endpoints(out, stats);
  add_handlers(out);
  add_peers(out, stats);
  return std::move(out.text);
}

}  // namespace rpcenv
