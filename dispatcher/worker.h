#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "dispatcher/runtime/io_loop.h"
#include "dispatcher/runtime/poller.h"
#include "dispatcher/runtime/speed_record.h"

namespace rpcenv {

class MessageLoop;

/// One thread of a loop: the length of its turns, and the I/O role that it may have inherited. It holds that role while
/// it is idle, and leaves it lying while it runs quick messages. Only that thread calls it, unless it says otherwise.
class Worker {
 public:
  Worker(MessageLoop& loop, std::size_t index, Duration poll) : loop_(loop), index_(index), poller_(poll) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { set_role(nullptr); }

  MessageLoop& loop() const { return loop_; }
  std::size_t index() const { return index_; }
  Poller& poller() { return poller_; }

  /// `promptness` is that of the inbox.
  void begin_turn(Promptness& promptness);
  /// After each message: whether the turn goes on.
  bool goes_on();
  void end_turn();

  bool has_role() const { return role_ != nullptr; }
  /// The holder of `role` has promised it to this worker.
  void inherit(std::shared_ptr<IoRole> role);
  /// Touches nothing of the role's, so a forked child may call it.
  void forget_role() { set_role(nullptr); }
  /// False, and the role is forgotten, if another thread holds it.
  bool take_role();
  /// After `take_role`: runs its events until `call`, or until the role is wanted elsewhere, and then puts it down.
  /// Returns whether it is still this worker's.
  bool read();
  void put_role_down();

  // Any thread may call these under the loop's lock, while the loop counts this worker as a reader.
  void call() { is_called_ = true; }
  void interrupt() const { role_->interrupt(); }
  bool take_call() { return is_called_.exchange(false); }

 private:
  void set_role(std::shared_ptr<IoRole> role);
  void hand_role_back();
  Duration time_group();
  void mind_role();

  MessageLoop& loop_;
  const std::size_t index_;
  Poller poller_;
  std::shared_ptr<IoRole> role_;
  TimePoint role_left_at_;
  std::atomic<bool> is_called_ = false;

  TimePoint turn_began_;
  Promptness* timed_ = nullptr;  // Null if this turn's messages are not timed.
  TimePoint group_began_;        // Of the messages that are timed together.
  int group_ = 1;
  int left_in_group_ = 1;
};

}  // namespace rpcenv
