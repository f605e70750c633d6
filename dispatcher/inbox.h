#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>

#include "dispatcher/inbox_message.h"
#include "dispatcher/paused_messages.h"
#include "dispatcher/runtime/speed_record.h"

namespace rpcenv {

class MessageLoop;
class LoopWorker;

/// The messages of one endpoint, in order. It is on its loop's queue only while a worker could take one.
/// Any thread may call it; `mutex_` guards the members, and no message runs or dies under it.
class Inbox : public std::enable_shared_from_this<Inbox> {
 public:
  enum class Concurrency : std::uint8_t { serial, concurrent };

  explicit Inbox(Concurrency concurrency) : concurrency_(concurrency) {}

  /// Puts `on_start` before whatever was posted so far, and lets `loop` run them.
  void start(std::shared_ptr<MessageLoop> loop, std::shared_ptr<Recipient> recipient);

  /// Takes all of `messages`, unless the inbox has been stopped: then it returns false and leaves them.
  [[nodiscard]] bool post(MessageQueue& messages) { return post_until(State::stopped, messages); }
  /// Takes the recipient's own work, such as its callbacks, even after a stop. False once the inbox is closed.
  [[nodiscard]] bool post_work(MessageQueue& work) { return post_until(State::closed, work); }

  /// Retries the paused messages of `sender`.
  void resume(std::uint64_t sender);

  /// Runs `on_backlog_done` behind the messages that it has. In a concurrent inbox, later ones pass it while it waits
  /// for a running handler, since that handler may be waiting for them.
  void mark_backlog() { advance(State::open, &Recipient::on_backlog_done); }
  /// Takes no more messages.
  void stop();
  /// The same. It also runs all paused messages, and then `on_given_up`.
  void give_up() { advance(State::given_up, &Recipient::on_given_up); }
  /// Accepts nothing more, and runs `on_stop` last. An inbox that never started destroys its messages instead.
  void close() { advance(State::closed, &Recipient::on_stop); }

  /// One turn of a worker: runs messages until none is left for it, or others have waited long enough for a thread.
  void process(LoopWorker& worker);

  bool is_open() const { return state_.load() == State::open; }
  bool is_serial() const { return concurrency_ == Concurrency::serial; }
  /// Null until started.
  std::shared_ptr<MessageLoop> loop() const;

 private:
  // In this order, though any may be skipped.
  enum class State : std::uint8_t { open, stopped, given_up, closed };

  class Step;

  bool post_until(State refusing, MessageQueue& messages);
  void advance(State next, void (Recipient::*step)()) noexcept;
  bool may_pause() const { return state_ < State::given_up; }
  bool runs_alone(const InboxMessage& message) const { return is_serial() || message.runs_alone(); }
  bool has_runnable() const;
  bool may_pass_front() const;
  void schedule_and_unlock(std::unique_lock<std::mutex>& lock);
  bool take(MessageQueue& taken);
  bool run(MessageQueue& taken, bool may_be_paused, bool more_behind, LoopWorker& worker);

  const Concurrency concurrency_;
  SpeedRecord speed_;
  mutable std::mutex mutex_;
  MessageQueue queue_;
  PausedMessages paused_;  // The worker of a serial inbox also uses it without the mutex.
  std::list<std::uint64_t> resumed_;
  std::shared_ptr<MessageLoop> loop_;
  std::shared_ptr<Recipient> recipient_;  // Held from the start until the last message has run.

  std::atomic<State> state_ = State::open;  // Written under the mutex.
  bool scheduled_ = false;
  bool running_alone_ = false;
  int workers_ = 0;
};

}  // namespace rpcenv
