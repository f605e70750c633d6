#include "dispatcher/inbox.h"

#include <algorithm>

#include "dispatcher/loop_worker.h"
#include "dispatcher/message_loop.h"

namespace rpcenv {

class Inbox::Step final : public InboxMessage {
 public:
  Step(Inbox& inbox, void (Recipient::*step)()) : inbox_(inbox), step_(step) {}
  void run(bool /*more_waiting*/) override { (*inbox_.recipient_.*step_)(); }
  bool runs_alone() const override { return true; }

 private:
  Inbox& inbox_;
  void (Recipient::*const step_)();
};

void Inbox::start(std::shared_ptr<MessageLoop> loop, std::shared_ptr<Recipient> recipient) {
  MessageQueue first(std::make_unique<Step>(*this, &Recipient::on_start));
  std::unique_lock lock(mutex_);
  loop_ = std::move(loop);
  recipient_ = std::move(recipient);
  queue_.prepend(first);
  schedule_and_unlock(lock);
}

bool Inbox::post_until(State refusing, MessageQueue& messages) {
  std::unique_lock lock(mutex_);
  if (state_ >= refusing) return false;
  queue_.append(messages);
  schedule_and_unlock(lock);
  return true;
}

void Inbox::resume(std::uint64_t sender) {
  std::unique_lock lock(mutex_);
  resumed_.push_back(sender);
  schedule_and_unlock(lock);
}

void Inbox::stop() {
  const std::lock_guard lock(mutex_);
  state_ = std::max(state_.load(), State::stopped);
}

void Inbox::advance(State next, void (Recipient::*step)()) noexcept {
  MessageQueue unrun;
  std::unique_lock lock(mutex_);
  if (state_ == State::closed) return;
  state_ = std::max(state_.load(), next);
  queue_.push(std::make_unique<Step>(*this, step));
  if (next == State::closed && !loop_) unrun.append(queue_);
  schedule_and_unlock(lock);
}

std::shared_ptr<MessageLoop> Inbox::loop() const {
  const std::lock_guard lock(mutex_);
  return loop_;
}

bool Inbox::has_runnable() const {
  if (!loop_ || running_alone_) return false;
  if (!resumed_.empty() || (!may_pause() && !paused_.empty())) return true;
  return !queue_.empty() && (workers_ == 0 || !runs_alone(queue_.front()) || may_pass_front());
}

// Before `give_up`, only `on_backlog_done` can be waiting for a running handler.
bool Inbox::may_pass_front() const {
  return may_pause() && queue_.second() != nullptr && !runs_alone(*queue_.second());
}

void Inbox::schedule_and_unlock(std::unique_lock<std::mutex>& lock) {
  const bool edge = !scheduled_ && has_runnable();
  if (edge) scheduled_ = true;
  lock.unlock();
  if (edge) loop_->schedule(shared_from_this());
}

void Inbox::process(LoopWorker& worker) {
  worker.begin_turn(speed_);
  std::shared_ptr<Recipient> finished;
  std::unique_lock lock(mutex_);
  scheduled_ = false;
  for (bool my_turn = true; my_turn && has_runnable();) {
    MessageQueue taken;
    const bool may_be_paused = take(taken);
    if (taken.empty()) continue;
    running_alone_ = runs_alone(taken.front());
    const bool more_behind = !queue_.empty() || !resumed_.empty();
    ++workers_;
    schedule_and_unlock(lock);

    my_turn = run(taken, may_be_paused, more_behind, worker);

    lock.lock();
    --workers_;
    running_alone_ = false;
    queue_.prepend(taken);
  }
  if (state_ == State::closed && queue_.empty() && workers_ == 0) finished = std::move(recipient_);
  schedule_and_unlock(lock);
  worker.end_turn();
  if (finished) loop_->on_inbox_finished();
}

// Takes the messages to run next, if any. Returns whether they may still have to be paused.
bool Inbox::take(MessageQueue& taken) {
  const bool pauses = may_pause();
  if (!pauses) resumed_.clear();
  if (pauses ? !resumed_.empty() : !paused_.empty()) {
    if (auto message = pauses ? paused_.next_of(resumed_, *this) : paused_.next_of_any())
      taken.push(std::move(message));
    return false;
  }
  if (!has_runnable()) return false;
  if (is_serial()) {
    taken.append(queue_);
    return pauses;
  }
  // A concurrent inbox gives out one message at a time, since any of them may block.
  MessageQueue passed;
  if (workers_ > 0 && queue_.front().runs_alone()) passed.push(queue_.pop());
  if (auto message = queue_.pop(); !pauses || !paused_.take_if_paused(message, *this)) taken.push(std::move(message));
  queue_.prepend(passed);
  return false;
}

bool Inbox::run(MessageQueue& taken, bool may_be_paused, bool more_behind, LoopWorker& worker) {
  while (!taken.empty()) {
    try {
      auto message = taken.pop();
      taken.look_ahead();
      if (may_be_paused && paused_.take_if_paused(message, *this)) continue;
      if (!loop_->discards() || message->runs_alone()) message->run(more_behind || !taken.empty());
    } catch (...) {
      recipient_->report(std::current_exception());
    }
    if (!worker.goes_on()) return false;
  }
  return true;
}

}  // namespace rpcenv
