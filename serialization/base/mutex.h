#pragma once

#include <mutex>
#include <utility>

namespace rpcenv {

/// While a thread is in a `LockScope`, `when_unlocked` defers its function. So users' executors and deleters, which may
/// block or call the library, never run under the library's locks.
class LockScope {
 public:
  /// A deferred function.
  struct Step {
    virtual ~Step() = default;
    virtual void run() = 0;

    Step* next = nullptr;
  };

  LockScope() { enter(); }
  LockScope(const LockScope&) = delete;
  LockScope& operator=(const LockScope&) = delete;
  ~LockScope() { leave(); }

  static bool is_entered() { return depth_ > 0; }
  static void enter() { ++depth_; }
  static void leave() {
    if (--depth_ == 0 && first_ != nullptr) run_steps();
  }
  /// Takes `step`, and runs it, after those before it, once the thread has left every scope.
  static void put_off(Step* step) { last_ = (first_ == nullptr ? first_ : last_->next) = step; }

 private:
  static void run_steps() noexcept;

  static inline constinit thread_local int depth_ = 0;
  static inline constinit thread_local Step* first_ = nullptr;
  static inline constinit thread_local Step* last_ = nullptr;
};

/// A mutex that is a `LockScope` while it is locked. Use it where a message may be destroyed or a call completed.
template <typename Plain>
class ScopingMutex {
 public:
  void lock() {
    plain_.lock();
    LockScope::enter();
  }
  void unlock() {
    plain_.unlock();
    LockScope::leave();
  }

 private:
  Plain plain_;
};
using Mutex = ScopingMutex<std::mutex>;
using RecursiveMutex = ScopingMutex<std::recursive_mutex>;

/// Calls and destroys `function` once this thread holds no `Mutex`: at once if it holds none.
template <typename Function>
void when_unlocked(Function function) {
  struct Typed final : LockScope::Step {
    explicit Typed(Function& given) : call(std::move(given)) {}
    void run() override { call(); }

    Function call;
  };
  LockScope::is_entered() ? LockScope::put_off(new Typed(function)) : function();
}

}  // namespace rpcenv
