#pragma once

#include <optional>

#include <rpcenv/rpc_endpoint_ref.h>
#include <rpcenv/rpc_error.h>

namespace rpcenv {

/// What one ref has answered to `RpcEnv::ask_all`. `Reply` is a `Message<T>` or `AnyMessage`.
template <typename Reply>
struct AskOutcome {
  /// The reply. Throws the error if there is one.
  const Reply& value() const {
    if (error) throw RpcError(*error);
    return reply;
  }

  RpcEndpointRef ref = {};             ///< Who was asked.
  Reply reply = {};                    ///< Empty after an error.
  std::optional<RpcError> error = {};  ///< Absent if it has replied.
};

}  // namespace rpcenv
