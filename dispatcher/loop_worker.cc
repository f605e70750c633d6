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
  turn_began_ = group_began_ = loop_.runtime().now();
  const bool is_fast = speed.is_fast(turn_began_);
  if (!is_fast) return_io_loop();
  timed_ = loop_.takes_io_loops() && (io_loop_ || !is_fast) ? &speed : nullptr;
  group_ = left_in_group_ = 1;
  if (timed_ != nullptr) SpeedRecord::begin(turn_began_);
}

bool LoopWorker::goes_on() {
  if (timed_ != nullptr && --left_in_group_ == 0) {
    const Duration took = time_group();
    group_ = left_in_group_ = took < tiny_group ? std::min(2 * group_, largest_group) : 1;
    if (io_loop_) poll_io_loop();
    SpeedRecord::begin(group_began_);
  }
  return !loop_.is_turn_over(turn_began_);
}

void LoopWorker::end_turn() {
  if (timed_ != nullptr && left_in_group_ < group_) time_group();
}

Duration LoopWorker::time_group() {
  const TimePoint began = std::exchange(group_began_, loop_.runtime().now());
  timed_->note(began, group_began_);
  return group_began_ - began;
}

void LoopWorker::poll_io_loop() {
  if (!timed_->is_fast(group_began_)) return return_io_loop();
  if (group_began_ - io_loop_left_at_ < catch_up_period || !take_io_loop()) return;
  io_loop_->catch_up();
  release_io_loop();
  group_began_ = io_loop_left_at_;
}

void LoopWorker::inherit(std::shared_ptr<IoLoop> io_loop) {
  if (io_loop != io_loop_) return_io_loop();
  set_io_loop(std::move(io_loop));
  io_loop_left_at_ = loop_.runtime().now();
}

bool LoopWorker::take_io_loop() {
  if (!io_loop_->take()) forget_io_loop();
  return has_io_loop();
}

bool LoopWorker::read() {
  const bool is_still_wanted = io_loop_->run_until(IoLoop::Owner::worker, is_called_, poller_);
  release_io_loop();
  return is_still_wanted;
}

void LoopWorker::release_io_loop() {
  io_loop_->release();
  io_loop_left_at_ = loop_.runtime().now();
}

void LoopWorker::return_io_loop() {
  if (!io_loop_) return;
  io_loop_->wake_io_thread();
  forget_io_loop();
}

void LoopWorker::set_io_loop(std::shared_ptr<IoLoop> io_loop) {
  io_loop_ = std::move(io_loop);
  IoLoop::expect_back(io_loop_.get());
}

}  // namespace rpcenv
