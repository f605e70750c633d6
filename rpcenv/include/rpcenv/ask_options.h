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

  /// These options, but a failed dial is tried again until the deadline, and a look-up also waits for the name to be
  /// registered. A request that was written is still never sent again.
  [[nodiscard]] AskOptions wait_for_peer(bool wait = true) const noexcept {
    AskOptions options = *this;
    options.waits_for_peer_ = wait;
    return options;
  }

  /// These options, and a header. A call fails with `invalid_argument` if a name is not one that `Headers` allows, and
  /// with `too_large` past `max_headers_size`.
  [[nodiscard]] AskOptions header(std::string_view name, std::string_view value) const;
  /// These options, and each of these headers.
  [[nodiscard]] AskOptions headers(const Headers& headers) const;

  /// These options, for a call that is made on behalf of `call`. It is cancelled when `call` is, and has its deadline,
  /// unless these options have a shorter timeout. It has its trace, and its headers that are not set here, except
  /// `authorization`, `proxy-authorization` and `cookie`.
  /// Answering `call` does not cancel it, and the options do not keep `call` from being dropped.
  [[nodiscard]] AskOptions within(const AnyCallContext& call) const;

  /// Absent for the env's default.
  std::optional<std::chrono::nanoseconds> timeout() const noexcept { return timeout_; }
  /// Whether `wait_for_peer` is set.
  bool waits_for_peer() const noexcept { return waits_for_peer_; }
  /// Those from `header` and `within`. The trace is added when the call is made.
  const Headers& headers() const noexcept;

 private:
  friend struct detail::CallContext;

  std::shared_ptr<const detail::CallContext> context_;
  std::optional<std::chrono::nanoseconds> timeout_;
  bool waits_for_peer_ = false;
};

}  // namespace rpcenv
