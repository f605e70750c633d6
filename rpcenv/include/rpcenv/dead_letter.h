#pragma once

#include <string>

#include <rpcenv/headers.h>
#include <rpcenv/message.h>
#include <rpcenv/rpc_error.h>

namespace rpcenv {

/// A one-way message that no handler got, or whose coroutine a stop has abandoned. Then `reason.ran()` is `Ran::yes`.
struct DeadLetter {
  std::string endpoint;  ///< The name that it was sent to.
  AnyMessage message;    ///< Reading it throws if its bytes are not sound.
  RpcError reason;       ///< Why it was dropped.
  Headers headers = {};  ///< Those that it was sent with.
};

}  // namespace rpcenv
