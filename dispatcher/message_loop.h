#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "dispatcher/idle_workers.h"
#include "dispatcher/runtime/runtime.h"

namespace rpcenv {

class Inbox;
class IoLoop;
class LoopWorker;

/// Threads that take turns on the inboxes that have work. `mutex_` guards the queue of those and the idle counts.
/// Its owner calls `stop` and `join`. Inboxes may keep the object alive after that.
class MessageLoop {
 public:
  enum class IoLoops : std::uint8_t { never, taken };

  MessageLoop(const MessageLoop&) = delete;
  MessageLoop& operator=(const MessageLoop&) = delete;

  /// The loop that the calling thread works for, if any.
  static const MessageLoop* current();
  /// The calling thread works for none from now on.
  static void leave();
  /// Which of that loop's threads it is, from 0.
  static std::size_t worker_index();

  /// Queues `inbox` for one turn.
  void schedule(std::shared_ptr<Inbox> inbox) noexcept;
  /// Whether a worker that began its turn at `began` should now leave its inbox for another.
  bool is_turn_over(TimePoint began) const {
    return turn_length_ == Duration::zero() || (others_wait() && runtime_->now() - began >= turn_length_);
  }
  Runtime& runtime() const { return *runtime_; }
  std::size_t thread_count() const { return thread_count_; }
  /// Whether an idle worker may own an `IoLoop`, and so read its next message itself.
  bool takes_io_loops() const { return takes_io_loops_; }
  /// From now on its inboxes destroy their messages unrun, as those of a process that has crashed.
  void discard_messages() { discards_ = true; }
  bool discards() const { return discards_.load(std::memory_order_relaxed); }

  /// One of its inboxes has run its last message.
  virtual void on_inbox_finished() = 0;

  /// Lets the workers end once the inboxes now queued have had their turn. Any thread may call it.
  void stop();
  /// Whether `stop` has been called, and no worker is left.
  bool has_ended() const;
  /// Not from one of its workers.
  void join();

 protected:
  /// Throws `io_error` if the system refuses a thread.
  MessageLoop(std::shared_ptr<Runtime> runtime, const std::string& thread_name, std::size_t threads, Duration poll,
              IoLoops io_loops);
  virtual ~MessageLoop();

 private:
  struct Queued {
    std::shared_ptr<Inbox> inbox;
    std::shared_ptr<IoLoop> io_loop;  // The one that brought the message, for the worker to read when it is idle.
  };

  bool others_wait() const { return unclaimed_.load(std::memory_order_relaxed) > 0; }
  bool wants_worker() const { return others_wait() || stopped_; }
  void count_unclaimed() { unclaimed_.store(idle_.unclaimed(active_.size()), std::memory_order_relaxed); }
  void call(LoopWorker& reader);
  void work(std::size_t index, Duration poll);
  Queued take(LoopWorker& worker);
  void read(LoopWorker& worker, std::unique_lock<std::mutex>& lock);

  const std::shared_ptr<Runtime> runtime_;
  const Duration turn_length_ = runtime_->turn_length();
  const std::size_t thread_count_;
  const bool takes_io_loops_;
  std::atomic<bool> discards_ = false;

  alignas(64) mutable std::mutex mutex_;
  Condition wake_{*runtime_};
  std::deque<Queued> active_;
  IdleWorkers idle_;
  std::atomic<std::size_t> unclaimed_ = 0;  // For reading without the lock.
  std::vector<LoopWorker*> readers_;        // Those with no inbox assigned.
  std::size_t ended_ = 0;
  bool stopped_ = false;
  std::vector<std::unique_ptr<Thread>> workers_;
};

/// A pool that any number of inboxes take turns on, and that outlasts them.
class SharedMessageLoop final : public MessageLoop {
 public:
  SharedMessageLoop(std::shared_ptr<Runtime> runtime, const std::string& name, std::size_t threads, Duration poll,
                    IoLoops io_loops)
      : MessageLoop(std::move(runtime), name, threads, poll, io_loops) {}

  void on_inbox_finished() override {}
};

/// The threads of one isolated endpoint. They have its name, and end with it.
class DedicatedMessageLoop final : public MessageLoop {
 public:
  DedicatedMessageLoop(std::shared_ptr<Runtime> runtime, const std::string& endpoint, std::size_t threads,
                       Duration poll)
      : MessageLoop(std::move(runtime), endpoint, threads, poll, IoLoops::never) {}

  void on_inbox_finished() override { stop(); }
};

}  // namespace rpcenv
