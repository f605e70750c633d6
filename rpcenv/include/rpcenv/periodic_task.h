#pragma once

#include <memory>
#include <utility>

namespace rpcenv {
namespace detail {
class OperationGroup;
}

/// A handle to a task from `RpcEndpoint::every`. Dropping it does not stop the task. Any thread may call it.
class PeriodicTask {
 public:
  /// An empty handle.
  PeriodicTask() = default;

  /// No run begins after this, unless it is beginning on another thread right now. Calling it again does nothing.
  void cancel() const;

 private:
  friend class RpcEndpoint;

  explicit PeriodicTask(std::weak_ptr<detail::OperationGroup> ticks) noexcept : ticks_(std::move(ticks)) {}

  std::weak_ptr<detail::OperationGroup> ticks_;
};

}  // namespace rpcenv
