#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <rpcenv/headers.h>
#include <rpcenv/message.h>
#include <rpcenv/peer.h>
#include <rpcenv/rpc_error.h>

namespace rpcenv {

namespace detail {
struct CallContext;
}

/// How a call ended. At its sender, a send ends when it is queued. At its receiver, it ends with its handler.
struct CallOutcome {
  std::optional<RpcError> error = {};          ///< Absent if it succeeded.
  AnyMessage reply = {};                       ///< Empty after an error, and for a send.
  std::chrono::nanoseconds queue_time = {};    ///< How long an incoming call had waited in its inbox.
  std::chrono::nanoseconds elapsed_time = {};  ///< From the interceptors to the outcome.
};

/// A call that is about to start, as each of `RpcConf::interceptors` sees it in turn.
class InterceptedCall {
 public:
  /// What is expected in return.
  enum class Kind : std::uint8_t { ask, send, stream };

  /// Has `function` called once with the outcome, also if the call is refused. The last one added runs first.
  void after(std::function<void(const CallOutcome&)> function) { after_.push_back(std::move(function)); }

  bool is_incoming = false;  ///< False if this env makes the call.
  Kind kind = Kind::ask;     ///< A download is a stream, and a look-up, a watch or a ping is an ask.
  /// The name that it goes to. "rpcenv.files" serves files, and "endpoint-verifier" answers look-ups, watches, pings,
  /// `list_endpoints` and `stats`.
  std::string endpoint = {};
  std::string handler = {};  ///< For an incoming call, the `HandlerInfo::name` of its handler. Empty if there is none.
  AnyMessage message = {};   ///< The request.
  Peer sender = {};          ///< The env that makes the call.
  /// For an outgoing call, the address of the ref. Absent if its env is in client mode.
  std::optional<RpcAddress> address = {};
  /// An interceptor may change only this member. Later interceptors see the changes, and then the peer or the handler.
  Headers headers = {};

 private:
  friend struct detail::CallContext;

  std::vector<std::function<void(const CallOutcome&)>> after_;
};

}  // namespace rpcenv
