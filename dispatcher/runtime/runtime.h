#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "dispatcher/runtime/clock.h"

namespace rpcenv {

/// A thread that a `Runtime` has started. Destroying this object waits for the thread's end, unless that thread does
/// it.
class Thread {
 public:
  virtual ~Thread() = default;
};

/// What a blocked thread waits for. Only a simulation looks at it, to explain why a test cannot go on.
struct WaitReason {
  /// Such as "the reply to ...". Empty for a thread that only waits for work.
  std::function<std::string()> describe = {};
  /// How long the wait lasts at most, if that is known.
  Duration ends_within = Duration::max();
};

/// An env's time, random numbers and threads, and its one way to block: the system's, or those of a simulation.
/// Any thread may call it.
class Runtime {
 public:
  enum class Wake : std::uint8_t { one, all };

  virtual ~Runtime() = default;

  virtual TimePoint now() const = 0;
  /// Up to a few milliseconds behind `now`, and cheaper.
  virtual TimePoint coarse_now() const = 0;
  virtual std::uint64_t random() = 0;

  /// Throws `std::system_error` if the system refuses it.
  virtual std::unique_ptr<Thread> start_thread(const std::string& name, std::function<void()> body) = 0;
  /// The calling thread's id, as a debugger shows it. 0 in a simulation.
  virtual int thread_id() const = 0;
  /// How long an inbox keeps a thread that another is waiting for. With zero, each message is a turn of its own.
  virtual Duration turn_length() const = 0;
  /// A worker is about to begin a turn, and holds no lock. A simulation may run other threads first.
  virtual void before_turn() = 0;

  /// For `Condition`. `wait` may return early.
  virtual void wait(std::condition_variable& signal, std::unique_lock<std::mutex>& lock, TimePoint limit,
                    const WaitReason& reason) = 0;
  virtual void wake(std::condition_variable& signal, Wake whom) = 0;
};

/// The system's. It is never destroyed.
std::shared_ptr<Runtime> real_runtime();

/// A condition variable on the clock and the threads of a runtime, which must outlive it.
class Condition {
 public:
  explicit Condition(Runtime& runtime) : runtime_(runtime) {}

  template <typename Ready>
  void wait(std::unique_lock<std::mutex>& lock, Ready ready, const WaitReason& reason = {}) {
    while (!ready()) runtime_.wait(signal_, lock, never, reason);
  }

  /// Returns whether `ready` has become true by `limit`.
  template <typename Ready>
  bool wait_until(std::unique_lock<std::mutex>& lock, TimePoint limit, Ready ready, const WaitReason& reason = {}) {
    while (!ready() && runtime_.now() < limit) runtime_.wait(signal_, lock, limit, reason);
    return ready();
  }

  void notify_one() { runtime_.wake(signal_, Runtime::Wake::one); }
  void notify_all() { runtime_.wake(signal_, Runtime::Wake::all); }

 private:
  Runtime& runtime_;
  std::condition_variable signal_;
};

}  // namespace rpcenv
