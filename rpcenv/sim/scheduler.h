#pragma once

#include <semaphore.h>

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "dispatcher/runtime/runtime.h"

namespace rpcenv::sim {

struct Process;

/// A real thread that runs only when the scheduler picks it.
struct VirtualThread {
  VirtualThread(Process* owner, std::string called);
  VirtualThread(const VirtualThread&) = delete;
  VirtualThread& operator=(const VirtualThread&) = delete;
  ~VirtualThread();

  Process* const process;
  const std::string name;
  std::thread real;
  sem_t may_run{};
  const void* signal = nullptr;  ///< What it is blocked on, if it is.
  const WaitReason* reason = nullptr;
  bool has_ended = false;
};

/// What can run next: a thread's turn, or else an event.
struct Task {
  Process* process;  ///< Null for what no freeze holds up.
  VirtualThread* thread = nullptr;
  std::function<void()> event = {};
  bool is_routine = false;  ///< A cluster is idle even while it is to come.
};

/// The threads and events that freeze together.
struct Process {
  std::string name;
  bool is_frozen = false;
  std::vector<Task> held = {};
};

/// The simulated clock, and who runs next.
///
/// One thread runs at a time. When it blocks, it runs the events that are due, as an I/O thread would, until the seed
/// picks the next thread. The clock moves when there is nothing to pick. `mutex_` guards the members only against
/// foreign threads and the `StallWatch`.
class Scheduler {
 public:
  using EventId = std::pair<TimePoint, std::uint64_t>;
  enum class Kind : std::uint8_t { work, routine };
  /// Lines about what waits without blocking a thread.
  using Explain = std::function<std::string()>;

  static constexpr TimePoint start = TimePoint() + std::chrono::hours(1);

  /// The calling thread is the test's, and runs first.
  Scheduler(std::uint64_t seed, Duration patience) : random_(seed), patience_(patience) {}

  void set_explain(Explain explain) { explain_ = std::move(explain); }
  TimePoint now() const { return now_.load(std::memory_order_relaxed); }
  std::uint64_t below(std::uint64_t bound);
  bool one_in(std::uint64_t count) { return below(count) == 0; }

  /// `event` must not block.
  EventId at(TimePoint time, Process* process, Kind kind, std::function<void()> event);
  void post(Process* process, std::function<void()> event) { at(now(), process, Kind::work, std::move(event)); }
  /// An event that is due already may still run.
  void cancel(const EventId& event);
  void resume(Process& process);

  /// Null once the scheduler has closed.
  std::shared_ptr<VirtualThread> start_thread(Process* process, const std::string& name, std::function<void()> body);
  void join(const VirtualThread& thread);
  /// Blocks until `wake` or `limit`. The test gets an `Error` instead once the cluster has failed.
  void wait(const void* signal, TimePoint limit, const WaitReason& reason);
  void wake(const void* signal, Runtime::Wake whom);
  /// Lets the seed pick again.
  void yield();

  /// For the test. These throw `Error` once the cluster has failed.
  void run_until(TimePoint end);
  /// Runs one task or moves the clock. False if neither is possible without passing `end`.
  bool step(TimePoint end);
  /// Whether nothing is due, and only routine events are to come.
  bool is_idle() const;
  /// Throws an `Error` that has `trouble`, and says who waits for what.
  [[noreturn]] void throw_stuck(const std::string& trouble);
  /// Throws `Error` unless the caller is the test.
  void check_is_test(std::string_view action) const;
  /// Drops all events. False if some thread has not ended.
  bool close();

  /// The test gets this from the call that it is blocked in, or else from its next. The first one counts.
  void fail(std::string trouble);

  // For the watch on the real clock.

  /// Rises as long as the running thread comes back to the library.
  std::uint64_t progress() const { return progress_->load(); }
  /// The name of the running thread, unless that is the test's.
  std::optional<std::string> holder() const;
  /// Unless there has been progress since `seen`, gives up on that thread and wakes the test. Nothing runs any more.
  void abandon(std::uint64_t seen);
  bool is_abandoned() const { return is_abandoned_.load(); }

 private:
  using Lock = std::unique_lock<std::mutex>;

  static std::shared_ptr<std::atomic<std::uint64_t>> progress_of_this_thread();

  VirtualThread* caller();
  void work(const std::shared_ptr<VirtualThread>& self, std::function<void()> body);
  bool block(Lock& lock, VirtualThread& self, const void* signal, const WaitReason& reason);
  void unblock(VirtualThread& thread);
  void switch_thread(Lock& lock, VirtualThread& self);
  void await_turn(VirtualThread& self);
  VirtualThread* run_next(Lock& lock);
  bool move_clock(TimePoint end);
  void throw_if_failed(Lock& lock);

  mutable std::mutex mutex_;
  std::mt19937_64 random_;
  const Duration patience_;
  Explain explain_;
  std::atomic<TimePoint> now_ = start;
  // All clusters of one test thread share it, since one is not stalled while that thread runs another.
  const std::shared_ptr<std::atomic<std::uint64_t>> progress_ = progress_of_this_thread();
  std::uint64_t tasks_at_this_time_ = 0;

  std::vector<Task> due_;
  std::map<EventId, Task> events_;
  std::uint64_t last_event_ = 0;

  const std::thread::id test_id_ = std::this_thread::get_id();
  VirtualThread test_{nullptr, "the test"};
  VirtualThread* holder_ = &test_;
  std::list<std::shared_ptr<VirtualThread>> threads_;
  std::shared_ptr<VirtualThread> just_ended_;  // The next thread to run joins it.
  std::unordered_map<const void*, std::vector<VirtualThread*>> blocked_;

  TimePoint wakes_test_at_ = never;  // Once nothing is due by then.
  bool is_stepping_ = false;         // The test resumes after one task.
  std::optional<std::string> failure_;
  std::atomic<bool> is_abandoned_ = false;
  bool is_closed_ = false;
};

}  // namespace rpcenv::sim
