#include <algorithm>
#include <array>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include <rpcenv/rpc_endpoint.h>

#include "rpcenv/calls/fail_over.h"
#include "rpcenv/calls/verifier_requests.h"
#include "rpcenv/endpoints/hosted_endpoint.h"

namespace rpcenv {
namespace detail {
namespace {

constexpr Duration first_watch_pause = std::chrono::milliseconds(50);
constexpr Duration longest_watch_pause = std::chrono::seconds(5);

// With `refused`, an env of another cluster or with another secret has its address.
bool means_gone(ErrorCode code) {
  using enum ErrorCode;
  constexpr std::array codes{endpoint_stopped, peer_stopped, peer_lost, unreachable, refused};
  return std::ranges::count(codes, code) > 0;
}

// An ask that the far env answers when the endpoint has stopped. It is repeated after a failure that says nothing of
// the endpoint. It runs in the watcher's inbox.
class Watch : public OperationGroup, public std::enable_shared_from_this<Watch> {
 public:
  Watch(HostedEndpoint& watcher, std::shared_ptr<const RefState> watched, std::function<void(const RpcError&)> on_gone)
      : watcher_(watcher), watched_(std::move(watched)), on_gone_(std::move(on_gone)) {}

  void ask() {
    start(make_call(watch_request(watcher_.home(), *watched_)),
          [self = shared_from_this()](const auto& error, const auto& /*reply*/) { self->on_answer(error); });
  }

 private:
  bool has_ended() const { return cause() || watcher_.is_stopping() || watcher_.host().state.is_stopping(); }

  void start(const OperationPtr& operation, Continuation next) {
    if (!has_ended()) add(operation).start(continue_with(std::move(next), Completion::Place::inbox));
  }

  void on_answer(const std::exception_ptr& error) {
    if (has_ended()) return;
    const RpcError failure = error_in(error).value_or(RpcError(ErrorCode::endpoint_stopped, "it has stopped"));
    const RpcError why =
        RpcError(failure.code(), std::string(failure.reason())).within("watching " + describe(*watched_));
    if (means_gone(why.code())) return on_gone_(why);
    pause_ = std::clamp(2 * pause_, first_watch_pause, longest_watch_pause);
    start(make_timer(watcher_.home(), pause_, true),
          [self = shared_from_this()](const auto&... /*outcome*/) { self->ask(); });
    if (why.code() != ErrorCode::disconnected && !std::exchange(has_reported_, true))
      watcher_.report(std::make_exception_ptr(why.within("a watch is refused, and will be tried again")));
  }

  HostedEndpoint& watcher_;
  const std::shared_ptr<const RefState> watched_;
  const std::function<void(const RpcError&)> on_gone_;
  Duration pause_ = {};
  bool has_reported_ = false;
};

}  // namespace
}  // namespace detail

WatchHandle RpcEndpoint::watch(const RpcEndpointRef& ref, std::function<void(const RpcError& why)> on_gone) {
  const auto watch = std::make_shared<detail::Watch>(*hosted_, detail::RefState::present(ref), std::move(on_gone));
  executor().execute([watch] { watch->ask(); });
  return WatchHandle(watch);
}

void WatchHandle::cancel() const {
  if (const auto watch = watch_.lock()) watch->abort(detail::Abort::cancelled);
}

}  // namespace rpcenv
