#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <utility>

#include <rpcenv/rpc_error.h>

#include "serialization/base/block_pool.h"

namespace rpcenv {

class Inbox;

/// Whoever an inbox's messages are for. The first four run alone, each at most once, in this order.
class Recipient {
 public:
  virtual ~Recipient() = default;

  /// Before any message.
  virtual void on_start() {}
  /// The messages that were in the inbox at `mark_backlog` have run, except paused ones.
  virtual void on_backlog_done() {}
  /// The messages that were in the inbox at `give_up` have all run.
  virtual void on_given_up() {}
  /// After everything else.
  virtual void on_stop() {}
  /// Gets what a message threw, in that message's place.
  virtual void report(const std::exception_ptr& thrown) noexcept = 0;
};

/// Something in an inbox. It is run at most once.
class InboxMessage : public Pooled {
 public:
  InboxMessage() = default;
  InboxMessage(const InboxMessage&) = delete;
  InboxMessage& operator=(const InboxMessage&) = delete;
  virtual ~InboxMessage() = default;

  /// `more_waiting` tells whether this thread has another message to run next.
  virtual void run(bool more_waiting) = 0;

  /// Whether nothing may run beside it, even in a concurrent inbox.
  virtual bool runs_alone() const { return false; }

  /// The sender's id, or 0. A message never overtakes a paused message of the same sender.
  virtual std::uint64_t sender() const { return 0; }
  /// Called before it runs. If true, the message is paused until `inbox.resume(sender())`.
  virtual bool must_wait(Inbox& /*inbox*/) const { return false; }

  /// It has been paused, by `must_wait` or behind an earlier message.
  virtual void on_paused() {}

  /// It runs next, so it may prefetch what it will read.
  virtual void prepare() const {}

 private:
  friend class MessageQueue;
  InboxMessage* next_ = nullptr;
};

/// Owns messages, first in first out, and allocates nothing. For one thread at a time.
class MessageQueue {
 public:
  MessageQueue() = default;
  explicit MessageQueue(std::unique_ptr<InboxMessage> message) { push(std::move(message)); }
  MessageQueue(const MessageQueue&) = delete;
  MessageQueue& operator=(const MessageQueue&) = delete;
  ~MessageQueue() {
    while (!empty()) pop();
  }

  bool empty() const { return first_ == nullptr; }
  const InboxMessage& front() const { return *first_; }
  /// Null if there is only one.
  const InboxMessage* second() const { return first_->next_; }

  void push(std::unique_ptr<InboxMessage> message) {
    InboxMessage* added = message.release();
    (empty() ? first_ : last_->next_) = added;
    last_ = added;
  }

  std::unique_ptr<InboxMessage> pop() {
    std::unique_ptr<InboxMessage> message(first_);
    first_ = std::exchange(message->next_, nullptr);
    return message;
  }

  /// Prefetches the next two messages, since another core probably wrote them.
  void look_ahead() const {
    if (empty()) return;
    first_->prepare();
    if (first_->next_ != nullptr) prefetch(first_->next_, 64);
  }

  /// These leave `other` empty.
  void append(MessageQueue& other) {
    if (other.empty()) return;
    (empty() ? first_ : last_->next_) = std::exchange(other.first_, nullptr);
    last_ = other.last_;
  }
  void prepend(MessageQueue& other) {
    other.append(*this);
    append(other);
  }

 private:
  InboxMessage* first_ = nullptr;
  InboxMessage* last_ = nullptr;
};

}  // namespace rpcenv
