#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include <rpcenv/detail/completion.h>

#include "dispatcher/message_loops.h"
#include "rpcenv/calls/callback_inbox.h"
#include "rpcenv/calls/endpoint_state.h"
#include "rpcenv/platform/platform.h"

namespace rpcenv::detail {

/// The inboxes in which callbacks run that belong to no endpoint. Any thread may call it.
class Completions {
 public:
  /// Gathers the callbacks that go to one inbox in a row, so that they cost one lock and at most one wake-up. For one
  /// thread.
  class Batch {
   public:
    explicit Batch(Completions& completions) : completions_(completions) {}
    Batch(const Batch&) = delete;
    Batch& operator=(const Batch&) = delete;
    ~Batch() { flush(); }

    /// For the inbox of `owner` if there is one.
    void add(EndpointState* owner, bool is_future, CallId operation, std::unique_ptr<InboxMessage> callback);
    void flush() noexcept;

   private:
    Completions& completions_;
    std::shared_ptr<Inbox> inbox_;
    bool is_for_endpoint_ = false;
    MessageQueue callbacks_;
  };

  Completions(Platform& platform, const MessageLoops& loops, Warnings& warnings);

  /// Runs `task` on the shared loop if that is still there.
  void post(Task task) { callbacks_.front().post(std::move(task)); }
  /// Destroys callbacks that will not run. They may own anything, so that too happens on the shared loop.
  void discard(MessageQueue& callbacks);
  /// Blocks until all callbacks so far have run. Later ones go to `Platform::run_late`.
  void close();
  /// Throws `io_error` if a callback would need a new thread, and the system refuses that.
  void check_can_complete() const {
    if (is_closed_) platform_.asio_context();
  }

 private:
  Platform& platform_;
  std::vector<CallbackInbox> callbacks_;  // One for each shard.
  CallbackInbox futures_;
  std::atomic<bool> is_closed_ = false;
};

/// Logs what the executor throws.
void post_to_own_executor(Completion& completion, Task task);

}  // namespace rpcenv::detail
