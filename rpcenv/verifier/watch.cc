#include "rpcenv/verifier/watch.h"

#include <algorithm>
#include <array>

#include "rpcenv/calls/verifier_requests.h"

namespace rpcenv::detail {
namespace {

constexpr Duration first_watch_pause = std::chrono::milliseconds(50);
constexpr Duration longest_watch_pause = std::chrono::seconds(5);

// With `refused`, an env of another cluster or with another secret has its address.
bool means_gone(ErrorCode code) {
  using enum ErrorCode;
  constexpr std::array codes{endpoint_stopped, peer_stopped, peer_lost, unreachable, refused};
  return std::ranges::count(codes, code) > 0;
}

}  // namespace

Watch::Watch(HostedEndpoint& watcher, std::shared_ptr<const RefState> watched,
             std::function<void(const RpcError&)> on_gone)
    : watcher_(watcher), caller_(watcher.home().share()), watched_(std::move(watched)), on_gone_(std::move(on_gone)) {}

bool Watch::has_ended() const {
  return is_cancelled_ || watcher_.work().is_stopping() || watcher_.host().state.is_stopping();
}

template <typename Next>
void Watch::start(CallRequest request, Next next) {
  if (has_ended()) return;
  call_ =
      watcher_.home().start(std::move(request), make_completion<false>(std::move(next), WithNothing()), Flush::posted);
  if (is_cancelled_) cancel();
}

void Watch::ask() {
  start(watch_request(*watched_, watched_->registration),
        [self = shared_from_this()](const std::exception_ptr& error) { self->on_answer(error); });
}

void Watch::cancel() {
  is_cancelled_ = true;
  if (const auto caller = caller_.lock()) caller->cancel(call_);
}

void Watch::on_answer(const std::exception_ptr& error) {
  if (has_ended()) return;
  const RpcError cause = error ? RpcError::from(error) : RpcError(ErrorCode::endpoint_stopped, "it has stopped");
  const RpcError why = RpcError(cause.code(), std::string(cause.reason())).within("watching " + describe(*watched_));
  if (means_gone(why.code())) return on_gone_(why);

  pause_ = std::clamp(2 * pause_, first_watch_pause, longest_watch_pause);
  start(timer_request(CallKind::tick, pause_),
        [self = shared_from_this()](const std::exception_ptr& /*error*/) { self->ask(); });
  if (why.code() != ErrorCode::disconnected && !std::exchange(has_reported_, true))
    watcher_.report(std::make_exception_ptr(why.within("a watch is refused, and will be tried again")));
}

}  // namespace rpcenv::detail
