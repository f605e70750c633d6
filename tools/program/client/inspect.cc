// `rpcenv ping`, `ls` and `stats`.
#include <algorithm>
#include <iomanip>
#include <iostream>

#include <capnp/compat/json.h>

#include "client/client.h"
#include "client/commands.h"
#include "client/output.capnp.h"
#include "os/text.h"

namespace program {
namespace {

using Rows = std::vector<std::vector<std::string>>;
using std::to_string;

template <typename T>
void print_json(const std::function<void(typename T::Builder)>& fill) {
  std::cout << capnp::JsonCodec().encode(*rpcenv::make_message<T>(fill)).cStr() << '\n';
}

const char* kind_of(const rpcenv::HandlerInfo& handler) {
  if (handler.is_stream) return "stream";
  return handler.is_ask ? "ask" : "send";
}

void write(const rpcenv::EndpointInfo& endpoint, output::Listing::Endpoint::Builder out) {
  out.setName(as_utf8(endpoint.name));
  auto handlers = out.initHandlers(endpoint.handlers.size());
  for (unsigned i = 0; const rpcenv::HandlerInfo& info : endpoint.handlers) {
    auto handler = handlers[i++];
    handler.setName(as_utf8(info.name));
    handler.setKind(kind_of(info));
    handler.setTypeId(type_id_of(info.type_id));
    handler.setMethod(as_utf8(info.method));
  }
}

std::string state_of(const rpcenv::EndpointStats& endpoint) {
  const std::string state = std::string(endpoint.is_stuck ? ",STUCK" : "") + (endpoint.is_full ? ",FULL" : "") +
                            (endpoint.is_stopping ? ",stopping" : "");
  return state.empty() ? "ok" : state.substr(1);
}

std::string spread_of(const rpcenv::Histogram& times) {
  return time_of(times.quantile(0.5)) + " / " + time_of(times.quantile(0.99));
}

Rows endpoint_rows(std::vector<rpcenv::EndpointStats> endpoints) {
  std::ranges::stable_sort(endpoints, std::greater(),
                           [](const auto& one) { return std::pair(one.is_stuck, one.is_full); });
  Rows rows{{"ENDPOINT", "STATE", "LOOP", "QUEUED", "INBOX", "ASKS", "SENDS", "FAILURES", "IN INBOX p50/p99",
             "IN HANDLER p50/p99", "RUNNING"}};
  for (const rpcenv::EndpointStats& one : endpoints) {
    std::string running;
    for (const auto& [what, age] : one.running)
      running += (running.empty() ? "" : ", ") + what + " for " + time_of(age);
    rows.push_back({one.name, state_of(one), one.own_threads == 0 ? "shared" : "own " + to_string(one.own_threads),
                    to_string(one.queued_messages), size_of(one.queued_bytes) + " of " + size_of(one.byte_limit),
                    to_string(one.asks), to_string(one.sends), to_string(one.failures), spread_of(one.queue_time),
                    spread_of(one.handler_time), running});
  }
  return rows;
}

Rows peer_rows(std::vector<rpcenv::PeerStats> peers) {
  std::ranges::stable_sort(peers, std::greater(), [](const auto& one) {
    return std::pair(one.endpoints_short_of_credit > 0, one.oldest_ask_age);
  });
  Rows rows{{"PEER", "STATE", "ADDRESS", "SECURITY", "ROUND TRIP", "RECEIVED", "SENT", "OUTBOX", "CREDIT WAIT", "ASKS",
             "OLDEST ASK"}};
  for (const rpcenv::PeerStats& one : peers) {
    const auto& address = one.peer.address() ? one.peer.address() : one.peer.socket_address();
    rows.push_back({one.peer.name(), one.endpoints_short_of_credit > 0 ? "FULL" : "ok",
                    address ? address->host_port() : "-", std::string(to_string(one.peer.security())),
                    time_of(one.round_trip), size_of(one.bytes_received), size_of(one.bytes_sent),
                    size_of(one.outbox_bytes + one.unsent_reply_bytes), time_of(one.credit_wait),
                    to_string(one.pending_asks),
                    one.pending_asks == 0 ? "" : time_of(one.oldest_ask_age) + ", to " + one.oldest_ask_endpoint});
  }
  return rows;
}

std::string reasons_of(const std::map<rpcenv::ErrorCode, std::uint64_t>& counts) {
  std::string text;
  for (const auto& [code, count] : counts) text += ", " + to_string(count) + ' ' + std::string(to_string(code));
  return text.empty() ? "none" : text.substr(2);
}

std::string title_of(const rpcenv::Peer& peer, const rpcenv::RpcAddress& address) {
  return printable(peer.name() + " at " + address.host_port() + ": rpcenv " + peer.version());
}

}  // namespace

int run_ping(const Inspection& options, const CommonOptions& common) {
  const rpcenv::PingResult result =
      Client("ping", {options.address}, options.timeout, common).env.ping(options.address, options.timeout);
  const double seconds = std::chrono::duration<double>(result.round_trip).count();
  if (!options.as_json) {
    std::cout << title_of(result.peer, options.address) << ", round trip " << std::fixed << std::setprecision(3)
              << 1000 * seconds << " ms\n";
    return 0;
  }
  print_json<output::Ping>([&](output::Ping::Builder out) {
    out.setName(as_utf8(result.peer.name()));
    out.setId(to_string(result.peer.id));
    out.setAddress(options.address.host_port());
    out.setVersion(as_utf8(result.peer.version()));
    out.setSecurity(std::string(to_string(result.peer.security())));
    out.setRoundTripSeconds(seconds);
  });
  return 0;
}

int run_ls(const Inspection& options, const CommonOptions& common) {
  const auto endpoints =
      Client("ls", {options.address}, options.timeout, common).env.list_endpoints(options.address, options.timeout);
  if (options.as_json) {
    print_json<output::Listing>([&](output::Listing::Builder out) {
      auto list = out.initEndpoints(endpoints.size());
      for (unsigned i = 0; i < list.size(); ++i) write(endpoints[i], list[i]);
    });
    return 0;
  }
  for (const rpcenv::EndpointInfo& endpoint : endpoints) {
    Rows rows;
    for (const auto& handler : endpoint.handlers)
      rows.push_back({"", kind_of(handler), handler.name, '@' + type_id_of(handler.type_id)});
    std::cout << printable(endpoint.name) << '\n' << table_of(rows);
  }
  return 0;
}

int run_stats(const Inspection& options, const CommonOptions& common) {
  const rpcenv::EnvStats stats =
      Client("stats", {options.address}, options.timeout, common).env.stats(options.address, options.timeout);
  if (options.as_json) {
    std::cout << to_json(stats) << '\n';
    return 0;
  }
  std::cout << title_of(stats.self, options.address) << ", up " << time_of(stats.uptime) << ", "
            << count_of(stats.shared_threads, "shared thread") << ", " << count_of(stats.pending_asks, "pending call")
            << "\nfailed asks: " << reasons_of(stats.failed_asks)
            << "; dead letters: " << reasons_of(stats.dead_letters) << "; late replies: " << stats.late_replies
            << "\n\n"
            << table_of(endpoint_rows(stats.endpoints)) << '\n'
            << table_of(peer_rows(stats.peers));
  return 0;
}

}  // namespace program
