#pragma once

#include <string>

#include <rpcenv/headers.h>
#include <rpcenv/message.h>
#include <rpcenv/rpc_error.h>

namespace rpcenv {

/// A one-way message that no handler got. If a stop abandoned its coroutine instead, `reason.ran()` is `Ran::yes`.
struct DeadLetter {
  std::string endpoint;  ///< The name that it was sent to.
  AnyMessage message;    ///< Reading it throws if its bytes are malformed.
  RpcError reason;       ///< Why it was dropped.
  Headers headers = {};  ///< The headers that it was sent with.
};

}  // namespace rpcenv
