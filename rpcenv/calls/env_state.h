#pragma once

#include <atomic>
#include <cstdint>

#include <rpcenv/rpc_error.h>

namespace rpcenv::detail {

/// Whether an env is shutting down, and whether this process has only inherited it through a `fork`. Such a child has
/// none of the env's threads, may find its locks held for ever, and shares its sockets with the parent. So it must
/// touch nothing. Any thread may call it.
class EnvState {
 public:
  /// False the second time.
  bool begin_shutdown() { return !is_stopping_.exchange(true); }
  bool is_stopping() const { return is_stopping_.load(); }

  /// Only in a simulation. No code of a user's starts any more, apart from destructors.
  void crash() { has_crashed_ = true; }
  bool has_crashed() const { return has_crashed_.load(); }

  bool is_inherited() const noexcept { return forks_ != forks_so_far_.load(std::memory_order_relaxed); }
  /// Throws `inherited_error()` if it is.
  void check_not_inherited() const {
    if (is_inherited()) throw inherited_error();
  }
  static RpcError inherited_error();

 private:
  static std::uint32_t count_forks();

  static inline constinit std::atomic<std::uint32_t> forks_so_far_ = 0;
  const std::uint32_t forks_ = count_forks();
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> has_crashed_ = false;
};

}  // namespace rpcenv::detail
