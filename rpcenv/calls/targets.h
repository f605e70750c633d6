#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <rpcenv/rpc_address.h>

namespace rpcenv::detail {

struct RefState;

/// The addresses of a ref that has several, and the one that it uses at present. Any thread may call it.
class Targets {
 public:
  struct Present {
    std::size_t index = 0;
    std::shared_ptr<const RefState> ref;  ///< Null until the first look-up has succeeded.
  };

  explicit Targets(RpcEndpointAddress all)
      : all_(std::move(all)), addresses_(all_.addresses().begin(), all_.addresses().end()) {}

  const RpcEndpointAddress& all() const { return all_; }
  /// It takes no lock, which a forked child may find held.
  const std::optional<RpcAddress>& present_address() const { return addresses_[index_]; }

  Present present() const {
    const std::lock_guard lock(mutex_);
    return {index_, ref_};
  }
  void move_to(Present target) {
    const std::lock_guard lock(mutex_);
    index_ = target.index;
    ref_.swap(target.ref);
  }

  /// Set while a look-up is under way on behalf of one-way messages.
  std::atomic<bool> is_probed = false;

 private:
  const RpcEndpointAddress all_;
  const std::vector<std::optional<RpcAddress>> addresses_;
  mutable std::mutex mutex_;
  std::atomic<std::size_t> index_ = 0;
  std::shared_ptr<const RefState> ref_;
};

}  // namespace rpcenv::detail
