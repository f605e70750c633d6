#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "dispatcher/runtime/io_loop.h"
#include "dispatcher/runtime/poller.h"
#include "dispatcher/runtime/speed_record.h"

namespace rpcenv {

class MessageLoop;

/// One thread of a message loop. It limits the length of its turns. While it is idle, it reads the I/O loop that
/// brought its last message. Only that thread calls it, unless stated otherwise.
class LoopWorker {
 public:
  LoopWorker(MessageLoop& loop, std::size_t index, Duration poll) : loop_(loop), index_(index), poller_(poll) {}
  LoopWorker(const LoopWorker&) = delete;
  LoopWorker& operator=(const LoopWorker&) = delete;
  ~LoopWorker() { release_io_loop(); }

  MessageLoop& loop() const { return loop_; }
  std::size_t index() const { return index_; }
  Poller& poller() { return poller_; }

  /// `speed` is the inbox's record.
  void begin_turn(SpeedRecord& speed);
  /// After each message: whether the turn goes on.
  bool goes_on();
  void end_turn();

  bool has_io_loop() const { return io_loop_ != nullptr; }
  /// From now on it reads `io_loop` while it is idle.
  void follow(std::shared_ptr<IoLoop> io_loop);
  /// Does not touch the I/O loop, so a forked child may call it.
  void forget_io_loop();
  /// Reads that loop until `call`. False if the loop has gone to another thread.
  bool read();

  // Any thread may call these under the loop's lock, while the loop counts this worker as a reader.
  void call() { is_called_ = true; }
  void interrupt() const { io_loop_->interrupt_worker(); }
  bool take_call() { return is_called_.exchange(false); }

 private:
  enum class Hold : std::uint8_t { none, left_briefly, owned };

  Duration time_group();
  void leave_io_loop();
  bool own_io_loop();
  void release_io_loop();

  MessageLoop& loop_;
  const std::size_t index_;
  Poller poller_;
  std::shared_ptr<IoLoop> io_loop_;
  Hold hold_ = Hold::none;
  TimePoint io_loop_left_at_;
  std::atomic<bool> is_called_ = false;

  TimePoint turn_began_;
  SpeedRecord* speed_ = nullptr;  // Of this turn's inbox.
  TimePoint group_began_;         // Of the messages that are timed together.
  int group_ = 1;
  int left_in_group_ = 1;
};

}  // namespace rpcenv
