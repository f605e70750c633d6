#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "dispatcher/runtime/io_loop.h"
#include "dispatcher/runtime/poller.h"
#include "dispatcher/runtime/speed_record.h"

namespace rpcenv {

class MessageLoop;

/// One thread of a message loop. It limits the length of its turns, and may be handed an I/O loop. It runs that loop
/// while it is idle, and releases it while it runs fast messages. Only that thread calls it, unless stated otherwise.
class LoopWorker {
 public:
  LoopWorker(MessageLoop& loop, std::size_t index, Duration poll) : loop_(loop), index_(index), poller_(poll) {}
  LoopWorker(const LoopWorker&) = delete;
  LoopWorker& operator=(const LoopWorker&) = delete;
  ~LoopWorker() { set_io_loop(nullptr); }

  MessageLoop& loop() const { return loop_; }
  std::size_t index() const { return index_; }
  Poller& poller() { return poller_; }

  /// `speed` is the inbox's record.
  void begin_turn(SpeedRecord& speed);
  /// After each message: whether the turn goes on.
  bool goes_on();
  void end_turn();

  bool has_io_loop() const { return io_loop_ != nullptr; }
  /// The owner of `io_loop` is handing it over to this worker.
  void inherit(std::shared_ptr<IoLoop> io_loop);
  /// Does not touch the I/O loop, so a forked child may call it.
  void forget_io_loop() { set_io_loop(nullptr); }
  /// If another thread owns the I/O loop, forgets it and returns false.
  bool take_io_loop();
  /// After `take_io_loop`: runs the loop until `call` or a hand-over, and then releases it. Returns whether this worker
  /// may take it again.
  bool read();
  void release_io_loop();

  // Any thread may call these under the loop's lock, while the loop counts this worker as a reader.
  void call() { is_called_ = true; }
  void interrupt() const { io_loop_->interrupt(); }
  bool take_call() { return is_called_.exchange(false); }

 private:
  void set_io_loop(std::shared_ptr<IoLoop> io_loop);
  void return_io_loop();
  Duration time_group();
  void poll_io_loop();

  MessageLoop& loop_;
  const std::size_t index_;
  Poller poller_;
  std::shared_ptr<IoLoop> io_loop_;
  TimePoint io_loop_left_at_;
  std::atomic<bool> is_called_ = false;

  TimePoint turn_began_;
  SpeedRecord* timed_ = nullptr;  // Null if this turn's messages are not timed.
  TimePoint group_began_;         // Of the messages that are timed together.
  int group_ = 1;
  int left_in_group_ = 1;
};

}  // namespace rpcenv
