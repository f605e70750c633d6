#pragma once

#include <cstdint>
#include <exception>
#include <iosfwd>
#include <stdexcept>
#include <string>
#include <string_view>

#include <boost/describe/enum.hpp>

namespace rpcenv {

/// Why an operation failed, sorted by what the caller can do next. The numbers cross the wire, and later releases may
/// append codes.
enum class ErrorCode : std::uint16_t {
  unknown = 0,  ///< Not one of ours, or a code from a later release.

  // Change the program or its settings.
  invalid_argument = 1,  ///< A bad name, address, setting or call.
  would_deadlock = 2,    ///< A blocking call that nothing could have answered.
  too_large = 3,         ///< A request or reply past the message size limit of either end.
  bad_message = 4,       ///< Bytes that are not a valid message, or a reply of the wrong type.
  no_handler = 5,        ///< The endpoint does not handle this message.
  refused = 6,           ///< The two envs differ in version, cluster name or security.

  // The handler's outcome.
  handler_failed = 7,  ///< The handler threw, or called `send_failure`.
  no_reply = 8,        ///< The handler dropped the call context without an answer.

  // The target is not there.
  not_found = 9,          ///< No endpoint, or no served file, has this name.
  endpoint_stopped = 10,  ///< The endpoint has stopped.
  peer_stopped = 11,      ///< The peer has shut down, or is doing so.
  disconnected = 12,      ///< One side called `RpcEnv::disconnect`.

  // Often temporary. Check `RpcError::ran` before you retry.
  timeout = 13,      ///< The deadline passed.
  overloaded = 14,   ///< A limit on queued bytes was reached.
  unreachable = 15,  ///< No connection could be made.
  peer_lost = 16,    ///< The connection broke, fell silent, or broke the protocol.
  io_error = 17,     ///< The system refused a port, a file, a thread or memory, or a file changed while read.

  // This side gave up.
  cancelled = 18,    ///< The ask was cancelled, or the endpoint that made it has stopped.
  env_stopped = 19,  ///< This env has shut down.

  // The far end chose not to run it.
  declined = 20,  ///< The handler called `decline`: another env may take the request.
  denied = 21,    ///< An interceptor threw.
};

/// Whether the request reached its handler.
enum class Ran : std::uint8_t { maybe = 0, no = 1, yes = 2 };

/// \cond
BOOST_DESCRIBE_ENUM(ErrorCode, unknown, invalid_argument, would_deadlock, too_large, bad_message, no_handler, refused,
                    handler_failed, no_reply, not_found, endpoint_stopped, peer_stopped, disconnected, timeout,
                    overloaded, unreachable, peer_lost, io_error, cancelled, env_stopped, declined, denied)
BOOST_DESCRIBE_ENUM(Ran, maybe, no, yes)
/// \endcond

/// The one error type of the library. `what()` names the endpoint, the peer, the stage and the setting to change.
class RpcError : public std::runtime_error {
 public:
  /// An error whose `what()` is `text`. `has_transient_cause` makes it transient whatever its code.
  RpcError(ErrorCode code, const std::string& text, Ran ran = Ran::no, std::int64_t application_code = 0,
           bool has_transient_cause = false);

  /// The error that `thrown` holds. Anything else becomes `ErrorCode::unknown` with its text.
  static RpcError from(const std::exception_ptr& thrown);

  /// What kind of failure it is.
  ErrorCode code() const noexcept { return code_; }
  /// Whether the request reached its handler. Only `Ran::no` makes it safe to send again.
  Ran ran() const noexcept { return ran_; }
  /// Whether the same call may succeed later unchanged. True for the codes from `endpoint_stopped` to `io_error`, for
  /// `declined`, and for a `handler_failed` that passes such an error on. `ran` tells whether a retry is safe.
  bool is_transient() const noexcept {
    return (code_ >= ErrorCode::endpoint_stopped && code_ <= ErrorCode::io_error) || code_ == ErrorCode::declined ||
           has_transient_cause_;
  }
  /// What the handler gave to `send_failure`, else 0.
  std::int64_t application_code() const noexcept { return application_code_; }
  /// The end of `what()` that states the cause: after `send_failure`, just the handler's text.
  std::string_view reason() const noexcept { return std::string_view(what()).substr(context_size_); }

  /// The same error, with `context` and a colon before its text.
  RpcError within(std::string_view context) const;

 private:
  ErrorCode code_;
  Ran ran_;
  std::int64_t application_code_;
  bool has_transient_cause_;
  std::size_t context_size_ = 0;
};

/// The enumerator's name, such as "peer_lost".
std::string_view to_string(ErrorCode code) noexcept;
/// The enumerator's name.
std::string_view to_string(Ran ran) noexcept;
/// Prints the enumerator's name.
std::ostream& operator<<(std::ostream& out, ErrorCode code);
/// Prints the enumerator's name.
std::ostream& operator<<(std::ostream& out, Ran ran);

}  // namespace rpcenv
