#pragma once

#include <atomic>
#include <memory>

#include <rpcenv/rpc_call_context.h>

#include "transport/link.h"

namespace rpcenv::detail {

class HostedEndpoint;

/// One ask at the end that answers it. It is answered exactly once: at the latest when it is destroyed.
/// Any thread may call it.
class IncomingCall {
 public:
  IncomingCall(std::shared_ptr<HostedEndpoint> endpoint, Link& link, CallId id, TimePoint deadline)
      : endpoint_(std::move(endpoint)), link_(link.shared_from_this()), id_(id), deadline_(deadline) {}
  IncomingCall(const IncomingCall&) = delete;
  IncomingCall& operator=(const IncomingCall&) = delete;
  ~IncomingCall();

  /// For the library's own endpoints, which fail with any code.
  static IncomingCall& of(const AnyCallContext& context) { return *context.call_; }

  void set_mode(ReplyMode mode) { mode_.store(mode, std::memory_order_relaxed); }
  void answer(BodyPtr reply);
  void fail(const RpcError& error);

  /// Starts a reply that waits for room. False if the ask has its answer already.
  bool answer_when_room(BodyPtr reply, CallId ticket);
  /// Puts `error` in the place of that reply. False if it no longer waits.
  bool withdraw_answer(const RpcError& error);

  HostedEndpoint& endpoint() const { return *endpoint_; }
  const Peer& sender() const { return link_->peer(); }
  Duration time_left() const;
  bool is_cancelled() const;

 private:
  const std::shared_ptr<HostedEndpoint> endpoint_;
  const std::shared_ptr<Link> link_;
  const CallId id_;
  const TimePoint deadline_;
  std::atomic<ReplyMode> mode_ = ReplyMode::droppable;
  std::atomic<bool> answered_ = false;
};

}  // namespace rpcenv::detail
