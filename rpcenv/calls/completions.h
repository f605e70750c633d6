#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <vector>

#include "dispatcher/message_loops.h"
#include "rpcenv/calls/callback_inbox.h"
#include "rpcenv/calls/outgoing_call.h"
#include "rpcenv/platform/platform.h"

namespace rpcenv::detail {

/// Takes the outcome of each call to where its completion is to run: an endpoint's inbox, a loop, the token's own
/// executor, or a blocked caller. Any thread may call it.
class Completions {
 public:
  /// Gathers the outcomes that go to one inbox in a row, so that they cost one lock and at most one wake-up.
  /// For one thread.
  class Batch {
   public:
    explicit Batch(Completions& completions) : completions_(completions) {}
    Batch(const Batch&) = delete;
    Batch& operator=(const Batch&) = delete;
    ~Batch();

    /// There is an `error`, or else a `reply` if the call awaits one.
    void complete(OutgoingCall&& call, std::exception_ptr error, BodyPtr reply);

   private:
    // What becomes of a completion that its inbox no longer takes: an endpoint's is destroyed, and any other still
    // runs.
    enum class Kind : std::uint8_t { endpoint_work, callback };

    void add(Inbox& inbox, Kind kind, std::unique_ptr<InboxMessage> message);
    void flush();

    Completions& completions_;
    std::shared_ptr<Inbox> inbox_;
    Kind kind_ = Kind::callback;
    MessageQueue messages_;
  };

  Completions(Platform& platform, const MessageLoops& loops, Warnings& warnings);

  /// Runs `work` on the shared loop if that is still there.
  void post(Task work) { callbacks_.front().post(std::move(work)); }
  /// Destroys work that will not run, on the shared loop if that is still there, since it may hold anything.
  void discard(MessageQueue& work);

  /// Blocks until all completions so far have run. Later ones go to `Platform::run_late`.
  void close();
  /// Throws `io_error` if a completion would need a new thread, and the system refuses that.
  void check_can_complete() const {
    if (is_closed_) platform_.asio_context();
  }

 private:
  Platform& platform_;
  std::vector<CallbackInbox> callbacks_;  // One for each shard.
  CallbackInbox futures_;

  std::atomic<bool> is_closed_ = false;
};

}  // namespace rpcenv::detail
