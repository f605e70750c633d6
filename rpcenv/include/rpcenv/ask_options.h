#pragma once

#include <chrono>
#include <optional>

namespace rpcenv {

/// How long a call may take, and whether it waits for a peer that is not there yet. A duration converts to it:
///
///     ref.ask_sync(request, 5s);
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

  /// Absent for the env's default.
  std::optional<std::chrono::nanoseconds> timeout() const noexcept { return timeout_; }
  /// Whether `wait_for_peer` is set.
  bool waits_for_peer() const noexcept { return waits_for_peer_; }

 private:
  std::optional<std::chrono::nanoseconds> timeout_;
  bool waits_for_peer_ = false;
};

}  // namespace rpcenv
