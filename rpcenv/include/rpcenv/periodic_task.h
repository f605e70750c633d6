#pragma once

#include <memory>
#include <utility>

namespace rpcenv {
namespace detail {
class OperationGroup;
}

/// Stands for what `RpcEndpoint::every` has started, which goes on if this object is dropped. Any thread may call it.
class PeriodicTask {
 public:
  /// Stands for no task.
  PeriodicTask() = default;

  /// No run begins after this, unless it is beginning on another thread right now. Calling it again does nothing.
  void cancel() const;

 private:
  friend class RpcEndpoint;

  explicit PeriodicTask(std::weak_ptr<detail::OperationGroup> ticks) noexcept : ticks_(std::move(ticks)) {}

  std::weak_ptr<detail::OperationGroup> ticks_;
};

}  // namespace rpcenv
