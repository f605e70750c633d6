#include "transport/session/hello.h"

#include <algorithm>
#include <limits>

#include "serialization/base/names.h"
#include "serialization/base/text.h"

namespace rpcenv {
namespace {

void check_compatible(const frames::Hello& hello, const TransportOptions& options) {
  const auto refuse = [&](std::string_view verb, const auto& theirs, const auto& ours, std::string_view advice) {
    throw RpcError(ErrorCode::refused, fmt::format("{}{}{}, and {}{}{}{}", quote(hello.name), verb, theirs,
                                                   quote(options.name), verb, ours, advice));
  };
  if (hello.protocol != protocol_version) {
    refuse(" speaks protocol ", fmt::format("{} (rpcenv {})", hello.protocol, printable(hello.release)),
           fmt::format("{} (rpcenv {})", protocol_version, options.release), "");
  }
  if (const std::uint64_t lacking = hello.required_features & ~features::all) {
    throw RpcError(ErrorCode::refused,
                   fmt::format("{} (rpcenv {}) requires features 0x{}, which {} (rpcenv {}) lacks", quote(hello.name),
                               printable(hello.release), hexadecimal(lacking), quote(options.name), options.release));
  }
  if (hello.cluster != options.cluster) {
    refuse(" is in cluster ", quote(hello.cluster), quote(options.cluster), " (spark.rpc.clusterName)");
  }
}

}  // namespace

frames::Hello make_hello(const TransportOptions& options) {
  const auto interval = std::chrono::duration_cast<std::chrono::milliseconds>(options.liveness_timeout / 3);
  return {
      .features = features::all,
      .cluster = options.cluster,
      .id = static_cast<std::uint64_t>(options.id),
      .name = options.name,
      .host = options.address ? std::string_view(options.address->host()) : std::string_view(),
      .port = options.address ? options.address->port() : std::uint16_t{0},
      .max_message_size = static_cast<std::uint32_t>(options.max_message_size),
      .window = static_cast<std::uint32_t>(options.window),
      .ping_interval = std::min(interval, std::chrono::milliseconds(std::numeric_limits<std::uint32_t>::max())),
      .release = options.release,
  };
}

Peer accept_hello(const frames::Hello& hello, const TransportOptions& options, detail::PeerFacts facts) {
  if (std::max({hello.name.size(), hello.cluster.size(), hello.host.size(), hello.release.size()}) > max_name_size) {
    throw RpcError(ErrorCode::bad_message, fmt::format("a name in its Hello has over {} bytes", max_name_size));
  }
  check_compatible(hello, options);
  if (hello.id == 0) throw RpcError(ErrorCode::bad_message, "its Hello has no id");
  facts.name = hello.name;
  facts.release = hello.release;
  if (!hello.host.empty()) facts.address = RpcAddress(hello.host, hello.port);
  return {PeerId{hello.id}, std::move(facts)};
}

}  // namespace rpcenv
