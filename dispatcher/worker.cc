#include "dispatcher/worker.h"

#include <algorithm>
#include <utility>

#include "dispatcher/message_loop.h"

namespace rpcenv {
namespace {

// Between messages a worker looks after its role this often. The first replies to a batch of asks then go out, and
// keep the asker busy, while the rest are made.
constexpr std::chrono::microseconds catch_up_period(22);
// Reading the clock is a good part of a tiny message's cost, so those are timed in groups.
constexpr std::chrono::microseconds tiny_group(5);
constexpr int largest_group = 8;

}  // namespace

void Worker::begin_turn(Promptness& promptness) {
  turn_began_ = group_began_ = loop_.runtime().now();
  const bool is_prompt = promptness.is_prompt(turn_began_);
  if (!is_prompt) hand_role_back();
  timed_ = loop_.takes_roles() && (role_ || !is_prompt) ? &promptness : nullptr;
  group_ = left_in_group_ = 1;
  if (timed_ != nullptr) Promptness::begin(turn_began_);
}

bool Worker::goes_on() {
  if (timed_ != nullptr && --left_in_group_ == 0) {
    const Duration took = time_group();
    group_ = left_in_group_ = took < tiny_group ? std::min(2 * group_, largest_group) : 1;
    if (role_) mind_role();
    Promptness::begin(group_began_);
  }
  return !loop_.is_turn_over(turn_began_);
}

void Worker::end_turn() {
  if (timed_ != nullptr && left_in_group_ < group_) time_group();
}

Duration Worker::time_group() {
  const TimePoint began = std::exchange(group_began_, loop_.runtime().now());
  timed_->note(began, group_began_);
  return group_began_ - began;
}

void Worker::mind_role() {
  if (!timed_->is_prompt(group_began_)) return hand_role_back();
  if (group_began_ - role_left_at_ < catch_up_period || !take_role()) return;
  role_->catch_up();
  put_role_down();
  group_began_ = role_left_at_;
}

void Worker::inherit(std::shared_ptr<IoRole> role) {
  if (role != role_) hand_role_back();
  set_role(std::move(role));
  role_left_at_ = loop_.runtime().now();
}

bool Worker::take_role() {
  if (!role_->take()) forget_role();
  return has_role();
}

bool Worker::read() {
  const bool is_still_wanted = role_->attend(IoRole::Holder::worker, is_called_, poller_);
  put_role_down();
  return is_still_wanted;
}

void Worker::put_role_down() {
  role_->put_down();
  role_left_at_ = loop_.runtime().now();
}

void Worker::hand_role_back() {
  if (!role_) return;
  role_->rouse();
  forget_role();
}

void Worker::set_role(std::shared_ptr<IoRole> role) {
  role_ = std::move(role);
  IoRole::expect_back(role_.get());
}

}  // namespace rpcenv
