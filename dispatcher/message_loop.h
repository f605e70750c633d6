#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "serialization/base/clock.h"

namespace rpcenv {

class Inbox;
class Poller;

/// Threads that take turns on the inboxes that have work. `mutex_` guards the queue of those and the idle counts.
/// Its owner calls `stop` and `join`, which need no memory; inboxes may keep the object beyond that.
class MessageLoop {
 public:
  MessageLoop(const MessageLoop&) = delete;
  MessageLoop& operator=(const MessageLoop&) = delete;

  /// The loop that the calling thread works for, if any.
  static const MessageLoop* current();
  /// The calling thread works for none from now on.
  static void leave();
  /// Which of that loop's threads it is, from 0.
  static std::size_t worker_index();

  /// Queues `inbox` for one turn.
  void schedule(std::shared_ptr<Inbox> inbox);
  /// Whether an inbox is queued that no worker has taken.
  bool others_wait() const { return queued_.load(std::memory_order_relaxed) > 0; }
  std::size_t thread_count() const { return thread_count_; }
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
  MessageLoop(const std::string& thread_name, std::size_t threads, Duration poll);
  virtual ~MessageLoop();

 private:
  void work(std::size_t index, Duration poll);
  std::shared_ptr<Inbox> take(Poller& poller);

  const std::size_t thread_count_;
  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::shared_ptr<Inbox>> active_;
  std::atomic<std::size_t> queued_ = 0;  // The size of `active_`, for those who hold no lock.
  std::size_t polling_ = 0;
  std::size_t sleeping_ = 0;
  std::size_t ended_ = 0;
  bool stopped_ = false;
  std::vector<std::thread> workers_;
};

/// A pool that any number of inboxes take turns on, and that outlasts them.
class SharedMessageLoop final : public MessageLoop {
 public:
  SharedMessageLoop(const std::string& name, std::size_t threads, Duration poll) : MessageLoop(name, threads, poll) {}

  void on_inbox_finished() override {}
};

/// The threads of one isolated endpoint. They bear its name, and end with it.
class DedicatedMessageLoop final : public MessageLoop {
 public:
  DedicatedMessageLoop(const std::string& endpoint, std::size_t threads, Duration poll)
      : MessageLoop(endpoint, threads, poll) {}

  void on_inbox_finished() override { stop(); }
};

}  // namespace rpcenv
