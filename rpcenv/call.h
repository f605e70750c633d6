#pragma once

#include <atomic>
#include <memory>

#include <rpcenv/rpc_call_context.h>

#include "transport/link.h"

namespace rpcenv::detail {

/// One ask at the end that answers it. It is answered exactly once: at the latest when it is destroyed.
/// Any thread may call it.
class Call {
 public:
  Call(Link& link, CallId id, TimePoint deadline) : link_(link.shared_from_this()), id_(id), deadline_(deadline) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  /// For the library's own endpoints, which fail with any code.
  static Call& of(const CallContext& context) { return *context.call_; }

  void answer(BodyPtr reply);
  void fail(const RpcError& error);

  const Peer& sender() const { return link_->peer(); }
  Duration time_left() const;
  bool is_cancelled() const { return link_->is_cancelled(id_) || time_left() == Duration::zero(); }

 private:
  const std::shared_ptr<Link> link_;
  const CallId id_;
  const TimePoint deadline_;
  std::atomic<bool> answered_ = false;
};

}  // namespace rpcenv::detail
