#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string_view>

#include <rpcenv/headers.h>

namespace rpcenv {

class AnyCallContext;

namespace detail {
struct CallContext;
}

/// How long a call may take, what travels beside its message, and whether it waits for a peer that is not there yet.
/// A duration converts to it:
///
///     ref.ask_sync(request, 5s);
///     ref.ask_sync(request, AskOptions().within(call).header("user", "ada"));
///     env.setup_endpoint_ref(url, AskOptions(1min).wait_for_peer());
class AskOptions {
 public:
  /// The env's default timeout. Not an aggregate, since g++ 12 may destroy one twice inside `co_await`.
  AskOptions() noexcept {}  // NOLINT(modernize-use-equals-default)

  /// With zero or less the call fails at once. A duration's `max()` means no deadline.
  template <typename Rep, typename Period>
  AskOptions(std::chrono::duration<Rep, Period> timeout) noexcept {  // NOLINT(google-explicit-constructor)
    using std::chrono::nanoseconds;
    const std::chrono::duration<long double> seconds = timeout;
    if (seconds >= nanoseconds::max() / 2) {
      timeout_ = nanoseconds::max();
    } else {
      timeout_ = seconds.count() > 0 ? std::chrono::ceil<nanoseconds>(timeout) : nanoseconds::zero();
    }
  }

  /// Adds waiting for the peer. A failed dial is retried until the deadline, and a look-up also waits for the name to
  /// be registered. A request that was written is never sent again.
  [[nodiscard]] AskOptions wait_for_peer(bool wait = true) const noexcept {
    AskOptions options = *this;
    options.waits_for_peer_ = wait;
    return options;
  }

  /// Adds a header. The call fails with `invalid_argument` if `Headers` does not allow the name, and with `too_large`
  /// if its headers exceed `max_headers_size`.
  [[nodiscard]] AskOptions header(std::string_view name, std::string_view value) const;
  /// Adds each of these headers.
  [[nodiscard]] AskOptions headers(const Headers& headers) const;

  /// Makes the call on behalf of `call`. It is cancelled when `call` is. It has the deadline of `call`, unless these
  /// options have a shorter timeout. It inherits the trace, and the headers that are not set here, except
  /// `authorization`, `proxy-authorization` and `cookie`. Answering `call` does not cancel it. The options do not keep
  /// `call` alive.
  [[nodiscard]] AskOptions within(const AnyCallContext& call) const;

  /// Absent for the env's default.
  std::optional<std::chrono::nanoseconds> timeout() const noexcept { return timeout_; }
  /// Whether `wait_for_peer` is set.
  bool waits_for_peer() const noexcept { return waits_for_peer_; }
  /// The headers from `header` and `within`. The trace is added when the call is made.
  const Headers& headers() const noexcept;

 private:
  friend struct detail::CallContext;

  std::shared_ptr<const detail::CallContext> context_;
  std::optional<std::chrono::nanoseconds> timeout_;
  bool waits_for_peer_ = false;
};

}  // namespace rpcenv
