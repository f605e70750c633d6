#include "client/stats_text.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "os/text.h"

namespace program {
namespace {

using Rows = std::vector<std::vector<std::string>>;
using std::to_string;

std::string address_text(const rpcenv::Peer& peer) {
  const auto& address = peer.address() ? peer.address() : peer.socket_address();
  return address ? address->host_port() : "-";
}

std::string state_of(const rpcenv::EndpointStats& endpoint) {
  const std::string state = std::string(endpoint.is_stuck ? ",STUCK" : "") + (endpoint.is_full ? ",FULL" : "") +
                            (endpoint.status.problem.empty() ? "" : ",PROBLEM") +
                            (endpoint.is_stopping ? ",stopping" : "");
  return state.empty() ? "ok" : state.substr(1);
}

std::string spread_of(const rpcenv::Histogram& times) {
  return time_of(times.quantile(0.5)) + " / " + time_of(times.quantile(0.99));
}

Rows endpoint_rows(std::vector<rpcenv::EndpointStats> endpoints) {
  std::ranges::stable_sort(endpoints, std::greater(), [](const auto& one) {
    return std::tuple(one.is_stuck, one.is_full, !one.status.problem.empty());
  });
  Rows rows{{"ENDPOINT", "STATE", "LOOP", "QUEUED", "INBOX", "ASKS", "SENDS", "FAILURES", "IN INBOX p50/p99",
             "IN HANDLER p50/p99", "CALLBACKS", "IN CALLBACK p50/p99", "RUNNING"}};
  for (const rpcenv::EndpointStats& one : endpoints) {
    std::string running;
    for (const auto& [what, age, process, thread] : one.running) {
      running += (running.empty() ? "" : ", ") + what + " for " + time_of(age);
      if (one.is_stuck && thread != 0) running += fmt::format(" on thread {} of process {}", thread, process);
    }
    rows.push_back({one.name, state_of(one), one.own_threads == 0 ? "shared" : "own " + to_string(one.own_threads),
                    to_string(one.queued_messages), size_of(one.queued_bytes) + " of " + size_of(one.byte_limit),
                    to_string(one.asks), to_string(one.sends), to_string(one.failures), spread_of(one.queue_time),
                    spread_of(one.handler_time), to_string(one.callbacks), spread_of(one.callback_time), running});
  }
  return rows;
}

Rows peer_rows(std::vector<rpcenv::PeerStats> peers) {
  std::ranges::stable_sort(peers, std::greater(), [](const auto& one) {
    return std::tuple(one.has_missed_ping, one.endpoints_short_of_credit > 0, one.oldest_ask_age);
  });
  Rows rows{{"PEER", "STATE", "ADDRESS", "SECURITY", "ROUND TRIP", "RECEIVED", "SENT", "OUTBOX", "CREDIT WAIT",
             "LAST HEARD", "ASKS", "OLDEST ASK"}};
  for (const rpcenv::PeerStats& one : peers) {
    const char* state = one.has_missed_ping ? "SILENT" : one.endpoints_short_of_credit > 0 ? "FULL" : "ok";
    rows.push_back({one.peer.name(), state, address_text(one.peer), std::string(to_string(one.peer.security())),
                    time_of(one.round_trip), size_of(one.bytes_received), size_of(one.bytes_sent),
                    size_of(one.outbox_bytes + one.unsent_reply_bytes), time_of(one.credit_wait),
                    time_of(one.last_heard), to_string(one.pending_asks),
                    one.pending_asks == 0 ? "" : time_of(one.oldest_ask_age) + ", to " + one.oldest_ask_endpoint});
  }
  return rows;
}

std::string reasons_of(const std::map<rpcenv::ErrorCode, std::uint64_t>& counts) {
  std::string text;
  for (const auto& [code, count] : counts) text += ", " + to_string(count) + ' ' + std::string(to_string(code));
  return text.empty() ? "none" : text.substr(2);
}

Rows handler_rows(const std::vector<rpcenv::EndpointStats>& endpoints) {
  Rows rows{{"ENDPOINT", "HANDLER", "KIND", "CALLS", "FAILURES", "OPEN", "TO ANSWER p50/p99"}};
  for (const rpcenv::EndpointStats& endpoint : endpoints) {
    for (const rpcenv::HandlerStats& one : endpoint.handlers) {
      if (one.calls == 0) continue;
      rows.push_back({endpoint.name, one.handler.name, one.handler.kind(), to_string(one.calls),
                      to_string(one.failures), to_string(one.open_calls), spread_of(one.answer_time)});
    }
  }
  return rows;
}

Rows open_call_rows(const std::vector<rpcenv::EndpointStats>& endpoints) {
  Rows rows{{"OPEN CALL AT", "HANDLER", "KIND", "SENDER", "ADDRESS", "AGE"}};
  for (const rpcenv::EndpointStats& endpoint : endpoints) {
    for (const rpcenv::HandlerStats& one : endpoint.handlers) {
      for (const auto& [sender, age] : one.oldest_open)
        rows.push_back(
            {endpoint.name, one.handler.name, one.handler.kind(), sender.name(), address_text(sender), time_of(age)});
    }
  }
  return rows;
}

Rows disconnect_rows(const std::vector<rpcenv::Disconnect>& disconnects) {
  Rows rows{{"DISCONNECTED", "ADDRESS", "AGO", "REASON", "WHY"}};
  for (const auto& [peer, age, code, why] : disconnects)
    rows.push_back({peer.name(), address_text(peer), time_of(age), std::string(to_string(code)), why});
  return rows;
}

// Empty if there is only the heading.
std::string section_of(const Rows& rows) { return rows.size() > 1 ? '\n' + table_of(rows) : ""; }

// Scripts that want every row have --json.
std::string published_table(const rpcenv::EndpointStatus::Table& table) {
  if (table.rows.empty()) return "";
  Rows rows{table.columns};
  rows.insert(rows.end(), table.rows.begin(),
              table.rows.begin() + std::min<std::ptrdiff_t>(std::ssize(table.rows), 100));
  const std::size_t more = table.omitted + table.rows.size() + 1 - rows.size();
  return (table.title.empty() ? "" : printable(table.title) + ":\n") + table_of(rows) +
         (more > 0 ? fmt::format("and {} more\n", more) : "");
}

std::string name_of(const rpcenv::EndpointStats& one) { return one.status.title.empty() ? one.name : one.status.title; }

std::string published_by(const rpcenv::EndpointStats& endpoint) {
  const rpcenv::EndpointStatus& status = endpoint.status;
  std::string tables = published_table({"", status.columns, status.rows});
  for (const auto& table : status.tables) tables += published_table(table);
  if (status.figures.empty() && tables.empty() && status.outcome.empty()) return "";
  std::string line = fmt::format("{}, {} ago", name_of(endpoint), time_of(endpoint.status_age));
  if (!status.outcome.empty()) line += " (" + status.outcome + ')';
  for (const char* separator = ": "; const auto& [name, value, goal] : status.figures) {
    line += fmt::format("{}{} {}", std::exchange(separator, ", "), name, value);
    if (goal > 0) line += fmt::format(" of {}", goal);
  }
  return '\n' + printable(line) + '\n' + tables;
}

}  // namespace

std::string text_of(const rpcenv::EnvStats& stats) {
  std::string text = fmt::format(
      "up {}, {}, {}\nfailed asks: {}; dead letters: {}; late replies: {}; disconnects: {}; refused handshakes: {}\n",
      time_of(stats.uptime), count_of(stats.shared_threads, "shared thread"),
      count_of(stats.pending_asks, "pending call"), reasons_of(stats.failed_asks), reasons_of(stats.dead_letters),
      stats.late_replies, reasons_of(stats.disconnects), stats.refused_handshakes);
  for (const rpcenv::EndpointStats& one : stats.endpoints) {
    if (!one.status.problem.empty()) text += printable("PROBLEM at " + name_of(one) + ": " + one.status.problem) + '\n';
  }
  text += '\n' + table_of(endpoint_rows(stats.endpoints)) + '\n' + table_of(peer_rows(stats.peers));
  for (const rpcenv::EndpointStats& one : stats.endpoints) text += published_by(one);
  return text + section_of(handler_rows(stats.endpoints)) + section_of(open_call_rows(stats.endpoints)) +
         section_of(disconnect_rows(stats.last_disconnects));
}

}  // namespace program
