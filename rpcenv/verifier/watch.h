#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "rpcenv/calls/call_request.h"
#include "rpcenv/calls/ref_state.h"
#include "rpcenv/endpoints/hosted_endpoint.h"

namespace rpcenv::detail {

/// One endpoint's watch on another: an ask that the far env answers when that has stopped. It asks again after a
/// failure that says nothing of the endpoint. It runs in the watcher's inbox, except that any thread may call `cancel`.
class Watch : public std::enable_shared_from_this<Watch> {
 public:
  Watch(HostedEndpoint& watcher, std::shared_ptr<const RefState> watched, std::function<void(const RpcError&)> on_gone);

  void ask();
  void cancel();

 private:
  bool has_ended() const;
  template <typename Next>
  void start(CallRequest request, Next next);
  void on_answer(const std::exception_ptr& error);

  HostedEndpoint& watcher_;
  const std::weak_ptr<Caller> caller_;
  const std::shared_ptr<const RefState> watched_;
  const std::function<void(const RpcError&)> on_gone_;
  Duration pause_ = {};
  bool has_reported_ = false;
  std::atomic<CallId> call_ = 0;
  std::atomic<bool> is_cancelled_ = false;
};

}  // namespace rpcenv::detail
