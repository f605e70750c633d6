// A snapshot in Prometheus' text format. Peers come and go without end, so no series is labelled with one.
#include <algorithm>
#include <charconv>
#include <functional>
#include <vector>

#include <boost/algorithm/string/replace.hpp>

#include <rpcenv/stats.h>

#include "dispatcher/runtime/clock.h"
#include "rpcenv/stats/stats_table.h"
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

// The objects that have a series each, with its labels.
template <typename T>
using Series = std::vector<std::pair<std::string, const T*>>;

template <typename T>
void for_each_metric(auto visit) {
  const auto visit_row = [&](const auto& row) {
    if constexpr (requires { row.help; }) visit(row);
  };
  std::apply([&](const auto&... rows) { (visit_row(rows), ...); }, detail::statistics<T>);
}

class Exposition {
 public:
  /// One family, whose samples `get` takes from each of `series`.
  template <typename T, typename Get>
  void add(std::string_view name, std::string_view help, const Series<T>& series, Get get) {
    name_ = fmt::format("rpcenv_{}", name);
    const char* type = std::same_as<Get, Histogram T::*> ? "histogram" : name.ends_with("_total") ? "counter" : "gauge";
    text += fmt::format("# HELP {} {}\n# TYPE {} {}\n", name_, help, name_, type);
    for (const auto& [labels, one] : series) sample(labels, std::invoke(get, *one));
  }

  template <typename T>
  void add_metrics_of(const Series<T>& series) {
    for_each_metric<T>([&](const auto& metric) { add(metric.name, metric.help, series, metric.member); });
  }

  std::string text;

 private:
  void sample(const std::string& labels, auto value, const std::string& suffix = {}) {
    text += name_ + suffix + (labels.empty() ? " " : '{' + labels + "} ") + number(value) + '\n';
  }

  // Every code is there from 0, or its first rise would not show.
  void sample(const std::string& /*labels*/, std::map<ErrorCode, std::uint64_t> counts) {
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

  std::string name_;
};

void add_endpoints(Exposition& out, const EnvStats& stats) {
  Series<EndpointStats> endpoints;
  Series<HandlerStats> handlers;
  Series<EndpointStatus::Figure> figures;
  Series<RunningHandler> oldest;
  for (const EndpointStats& endpoint : stats.endpoints) {
    const std::string name = endpoints.emplace_back(label("endpoint", endpoint.name), &endpoint).first + ',';
    for (const HandlerStats& one : endpoint.handlers)
      handlers.emplace_back(name + label("handler", one.handler.name) + ',' + label("kind", one.handler.kind()), &one);
    for (const auto& one : endpoint.status.figures) figures.emplace_back(name + label("figure", one.name), &one);
    if (!endpoint.running.empty())
      oldest.emplace_back(name + label("what", endpoint.running[0].what), endpoint.running.data());
  }
  out.add_metrics_of(endpoints);
  out.add("endpoint_running_handlers", "Threads in it.", endpoints, [](auto& one) { return one.running.size(); });
  out.add("endpoint_problem", "1 if it has published a problem.", endpoints,
          [](auto& one) { return !one.status.problem.empty(); });
  out.add("endpoint_figure", "A figure that it has published.", figures, &EndpointStatus::Figure::value);
  out.add("endpoint_figure_goal", "The value at which that is complete, or 0.", figures, &EndpointStatus::Figure::goal);
  out.add("endpoint_oldest_running_seconds", "The age of what has been running longest.", oldest, &RunningHandler::age);
  out.add_metrics_of(handlers);
  out.add("handler_oldest_open_seconds", "The age of its oldest open call, or 0.", handlers,
          [](auto& one) { return one.oldest_open.empty() ? Duration::zero() : one.oldest_open[0].age; });
}

PeerStats combine(const std::vector<PeerStats>& peers) {
  PeerStats all;
  for_each_metric<PeerStats>([&](const auto& metric) {
    auto& value = all.*metric.member;
    constexpr bool is_count = std::integral<std::remove_reference_t<decltype(value)>>;
    for (const PeerStats& one : peers)
      value = is_count ? value + one.*metric.member : std::max(value, one.*metric.member);
  });
  return all;
}

}  // namespace

std::string to_prometheus(const EnvStats& stats) {
  Exposition out;
  const Series<EnvStats> env{{"", &stats}};
  const Series<EnvStats> named{
      {label("name", stats.self.name()) + ',' + label("version", stats.self.version()), &stats}};
  out.add("info", "The env's name and version.", named, [](auto& /*all*/) { return 1; });
  out.add_metrics_of(env);
  add_endpoints(out, stats);
  out.add("peers", "Connected peers.", env, [](auto& all) { return all.peers.size(); });
  out.add("peers_silent", "Those that have missed a ping.", env,
          [](auto& all) { return std::ranges::count(all.peers, true, &PeerStats::has_missed_ping); });
  const PeerStats all_peers = combine(stats.peers);
  out.add_metrics_of(Series<PeerStats>{{"", &all_peers}});
  return std::move(out.text);
}

}  // namespace rpcenv
