#pragma once

#include <memory>
#include <utility>

namespace rpcenv {

namespace detail {
class OperationGroup;
}

/// A handle to a watch from `RpcEndpoint::watch`. Dropping it does not end the watch. Any thread may call it.
class WatchHandle {
 public:
  /// An empty handle.
  WatchHandle() = default;

  /// Its callback is not called after this, unless that is beginning on another thread right now. Calling it again does
  /// nothing.
  void cancel() const;

 private:
  friend class RpcEndpoint;

  explicit WatchHandle(std::weak_ptr<detail::OperationGroup> watch) noexcept : watch_(std::move(watch)) {}

  std::weak_ptr<detail::OperationGroup> watch_;
};

}  // namespace rpcenv
