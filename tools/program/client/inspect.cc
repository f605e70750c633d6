// `rpcenv ping`, `ls` and `stats`.
#include <iomanip>
#include <iostream>

#include <capnp/compat/json.h>

#include "client/client.h"
#include "client/commands.h"
#include "client/output.capnp.h"
#include "client/stats_text.h"
#include "os/text.h"

namespace program {
namespace {

using Rows = std::vector<std::vector<std::string>>;
using std::to_string;

template <typename T>
void print_json(const std::function<void(typename T::Builder)>& fill) {
  std::cout << capnp::JsonCodec().encode(*rpcenv::make_message<T>(fill)).cStr() << '\n';
}

void write(const rpcenv::EndpointInfo& endpoint, output::Listing::Endpoint::Builder out) {
  out.setName(as_utf8(endpoint.name));
  auto handlers = out.initHandlers(endpoint.handlers.size());
  for (unsigned i = 0; const rpcenv::HandlerInfo& info : endpoint.handlers) {
    auto handler = handlers[i++];
    handler.setName(as_utf8(info.name));
    handler.setKind(info.kind());
    handler.setTypeId(type_id_of(info.type_id));
    handler.setMethod(as_utf8(info.method));
  }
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
      rows.push_back({"", handler.kind(), handler.name, '@' + type_id_of(handler.type_id)});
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
  std::cout << title_of(stats.self, options.address) << ", " << text_of(stats);
  return 0;
}

}  // namespace program
