#include "dispatcher/loop_worker.h"

#include <algorithm>
#include <utility>

#include "dispatcher/message_loop.h"

namespace rpcenv {
namespace {

// Between messages, a worker polls its I/O loop this often. The first replies to a batch of asks then go out, and keep
// the asker busy, while the rest are made.
constexpr std::chrono::microseconds catch_up_period(22);
// Reading the clock is a good part of a tiny message's cost, so those are timed in groups.
constexpr std::chrono::microseconds tiny_group(5);
constexpr int largest_group = 8;

}  // namespace

void LoopWorker::begin_turn(SpeedRecord& speed) {
  turn_began_ = loop_.runtime().now();
  // Leaving an I/O loop briefly takes an alarm, which only a quick succession of turns, or of messages, pays for.
  const bool has_waited = !SpeedRecord::is_brief(turn_began_ - std::exchange(group_began_, turn_began_));
  if (has_waited && group_ < largest_group) speed.note(false);
  speed_ = &speed;
  group_ = left_in_group_ = 1;
  leave_io_loop();
}

bool LoopWorker::goes_on() {
  if (io_loop_ && --left_in_group_ == 0) {
    const Duration took = time_group();
    group_ = left_in_group_ = took < tiny_group ? std::min(2 * group_, largest_group) : 1;
    leave_io_loop();
  }
  return !loop_.is_turn_over(turn_began_);
}

void LoopWorker::end_turn() {
  if (io_loop_ && left_in_group_ < group_) time_group();
}

Duration LoopWorker::time_group() {
  const TimePoint began = std::exchange(group_began_, loop_.runtime().now());
  speed_->note_run(began, group_began_);
  return group_began_ - began;
}

// Before each group of messages.
void LoopWorker::leave_io_loop() {
  if (hold_ == Hold::none) return;
  if (!speed_->begin_run(group_began_)) {
    release_io_loop();
    group_began_ = loop_.runtime().now();
  } else if ((hold_ == Hold::owned || group_began_ - io_loop_left_at_ >= catch_up_period) && own_io_loop()) {
    hold_ = Hold::left_briefly;
    group_began_ = io_loop_left_at_ = io_loop_->leave_briefly();
  }
}

bool LoopWorker::own_io_loop() {
  if (hold_ == Hold::left_briefly) hold_ = io_loop_->come_back() ? Hold::owned : Hold::none;
  return hold_ == Hold::owned;
}

void LoopWorker::release_io_loop() {
  if (own_io_loop()) io_loop_->release();
  hold_ = Hold::none;
}

void LoopWorker::follow(std::shared_ptr<IoLoop> io_loop) {
  if (io_loop == io_loop_) return;
  release_io_loop();
  io_loop_ = std::move(io_loop);
}

void LoopWorker::forget_io_loop() {
  hold_ = Hold::none;
  io_loop_ = nullptr;
}

bool LoopWorker::read() {
  if (hold_ == Hold::owned) release_io_loop();  // Another worker took the inbox that it was called for.
  hold_ = io_loop_->run_for_worker(is_called_, poller_) ? Hold::owned : Hold::none;
  return hold_ == Hold::owned;
}

}  // namespace rpcenv
