#pragma once

#include <atomic>
#include <cstdint>

#include <rpcenv/rpc_error.h>

namespace rpcenv::detail {

/// Tells whether this process is a forked child of the one that made this object. Such a child has none of an env's
/// threads, may find its locks held for ever, and shares its sockets with the parent. So it must touch nothing.
class ForkGuard {
 public:
  bool is_inherited() const noexcept { return forks_ != forks_so_far_.load(std::memory_order_relaxed); }
  /// Throws `error()` if it is inherited.
  void check() const {
    if (is_inherited()) throw error();
  }

  static RpcError error();

 private:
  static std::uint32_t count_forks();

  static inline constinit std::atomic<std::uint32_t> forks_so_far_ = 0;
  const std::uint32_t forks_ = count_forks();
};

}  // namespace rpcenv::detail
