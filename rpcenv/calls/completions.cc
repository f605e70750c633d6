#include "rpcenv/calls/completions.h"

#include <mutex>

#include "dispatcher/runtime/log.h"
#include "serialization/base/text.h"

namespace rpcenv::detail {

// The task waits until this thread has left the executor, whose owner may destroy it as soon as the task has run.
void post_to_own_executor(Completion& completion, Task task) try {
  const auto posting = std::make_shared<std::mutex>();
  const std::lock_guard lock(*posting);
  completion.post([posting, task = std::move(task)]() mutable {
    std::unique_lock(*posting).unlock();
    task();
  });
} catch (...) {
  log_warning("an executor threw: " + printable(RpcError::from(std::current_exception()).what()));
}

Completions::Completions(Platform& platform, const MessageLoops& loops, Warnings& warnings)
    : platform_(platform), futures_(Inbox::Concurrency::serial, loops.internal(), warnings) {
  callbacks_.reserve(operation_shards);
  while (callbacks_.size() < operation_shards)
    callbacks_.emplace_back(Inbox::Concurrency::concurrent, loops.shared(), warnings);
}

void Completions::Batch::add(EndpointState* owner, bool is_future, CallId operation,
                             std::unique_ptr<InboxMessage> callback) {
  CallbackInbox& shared = is_future ? completions_.futures_ : completions_.callbacks_[operation % operation_shards];
  Inbox& inbox = owner != nullptr ? owner->inbox() : shared.inbox();
  if (&inbox != inbox_.get()) {
    flush();
    inbox_ = inbox.shared_from_this();
    is_for_endpoint_ = owner != nullptr;
  }
  callbacks_.push(std::move(callback));
}

// Once its inbox has closed, an endpoint's callback is destroyed. Any other still runs.
void Completions::Batch::flush() noexcept try {
  if (callbacks_.empty() || inbox_->post_work(callbacks_)) return;
  if (is_for_endpoint_) return completions_.discard(callbacks_);
  while (!callbacks_.empty()) completions_.platform_.run_late([late = callbacks_.pop()] { late->run(false); });
} catch (const RpcError& refused_thread) {
  log_warning(refused_thread.what());
}

void Completions::discard(MessageQueue& callbacks) {
  auto doomed = std::make_unique<MessageQueue>();
  doomed->append(callbacks);
  post([doomed = std::move(doomed)] {});
}

void Completions::close() {
  is_closed_ = true;
  futures_.close();
  for (CallbackInbox& inbox : callbacks_) inbox.begin_close();
  for (CallbackInbox& inbox : callbacks_) inbox.close();
}

}  // namespace rpcenv::detail
