// What one env asks another's verifier.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "rpcenv/calls/call.h"
#include "rpcenv/calls/caller.h"

namespace rpcenv::detail {

/// The names of the library's own endpoints.
inline constexpr std::string_view verifier_name = "endpoint-verifier";
inline constexpr std::string_view file_reader_name = "rpcenv.files";

inline bool is_reserved_name(std::string_view name) { return name == verifier_name || name.starts_with("rpcenv."); }

template <typename T>
Request verifier_request(Caller& caller, PeerId peer, const std::optional<RpcAddress>& address, Message<T> message,
                         const AskOptions& options) {
  return {Request::Kind::verifier, std::make_shared<RefState>(caller.share(), verifier_name, peer, address),
          std::move(message).body(), type_id<Reply<T>>(), options};
}

/// For the first address of `target`.
Request look_up_request(Caller& caller, const RpcEndpointAddress& target, const AskOptions& options);
/// The ref in the reply to a look-up at `address`.
RpcEndpointRef ref_in(BodyPtr reply, const std::optional<RpcAddress>& address, Caller& caller);

/// Answered once the endpoint that `watched` was made for has stopped.
Request watch_request(Caller& caller, const RefState& watched);

}  // namespace rpcenv::detail
