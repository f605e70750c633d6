#pragma once

#include <atomic>
#include <cstdint>

#include <rpcenv/rpc_error.h>

namespace rpcenv::detail {

/// Whether an env is shutting down, and whether this process inherited it through a `fork`. A forked child has none of
/// the env's threads, may find its locks held for ever, and shares its sockets with the parent. So it must not use the
/// env. Any thread may call it.
class EnvState {
 public:
  /// The steps of a shutdown, in order.
  enum class Phase : std::uint8_t {
    running,
    finishing,    ///< It takes no new work, and the calls of the work that it has accepted go on.
    stopping,     ///< Its endpoints are stopped, and all new asks fail.
    out_of_time,  ///< Their backlogs are refused.
  };

  /// False if the env is already in that phase or a later one.
  bool enter(Phase phase) {
    Phase before = phase_.load();
    while (before < phase && !phase_.compare_exchange_weak(before, phase)) continue;
    return before < phase;
  }
  Phase phase() const { return phase_.load(); }
  bool is_stopping() const { return phase() != Phase::running; }
  /// Whether new work of this kind may begin.
  bool admits(bool is_accepted_work) const { return phase() <= (is_accepted_work ? Phase::finishing : Phase::running); }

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
  std::atomic<Phase> phase_ = Phase::running;
  std::atomic<bool> has_crashed_ = false;
};

}  // namespace rpcenv::detail
