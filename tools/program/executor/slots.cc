#include "executor/slots.h"

#include <algorithm>
#include <csignal>
#include <utility>

namespace program {
namespace {

// For one that the shell has just killed, or that is about to call setsid.
constexpr std::chrono::milliseconds leftover_grace(100);

}  // namespace

Slots::Taken::Taken(Slots& slots, Child::Command command) : slots_(slots) {
  command.descriptors = {-1, pipes_[0].write_end, pipes_[1].write_end};
  command.before_exec = [this] { slots_.guardian_.enter(index_); };
  command.leads_session = true;
  const std::shared_lock starting(slots_.starting_);
  std::unique_lock lock(slots_.mutex_);
  index_ = slots_.free_.back();
  slots_.free_.pop_back();
  lock.unlock();
  try {
    session_.emplace(shell_.emplace(command).id());
  } catch (const std::exception&) {
    release();
    throw;
  }
  lock.lock();
  slots_.taken_[index_] = this;
  if (slots_.are_abandoned_) shell_->signal_group(SIGKILL);
}

Slots::Taken::~Taken() {
  if (!session_) return;
  session_->signal(SIGKILL);
  release();
}

Slots::Taken::End Slots::Taken::end(bool has_shell_ended) {
  bool left_processes = false;
  if (has_shell_ended && !slots_.are_abandoned_) {
    left_processes = session_->kill_leftovers(leftover_grace);
  } else {
    session_->signal(SIGKILL);
  }
  release();
  return {shell_->reap(), left_processes};
}

void Slots::Taken::release() {
  slots_.guardian_.leave(index_);
  const std::lock_guard lock(slots_.mutex_);
  session_.reset();
  if (std::exchange(slots_.taken_[index_], nullptr) != nullptr) slots_.last_end_ = std::chrono::steady_clock::now();
  slots_.free_.push_back(index_);
}

Slots::Slots(std::size_t count, const Guardian& guardian) : guardian_(guardian), taken_(count) {
  for (std::size_t slot = count; slot > 0; --slot) free_.push_back(slot - 1);
}

// Each task's own thread then kills the rest of its session.
void Slots::abandon() {
  const std::lock_guard lock(mutex_);
  are_abandoned_ = true;
  for (const Taken* task : taken_) {
    if (task != nullptr) task->shell_->signal_group(SIGKILL);
  }
  abandoned_.notify_all();
}

bool Slots::await_abandoned(std::chrono::milliseconds limit) const {
  std::unique_lock lock(mutex_);
  return abandoned_.wait_for(lock, limit, [this] { return are_abandoned_.load(); });
}

// A task has a session of its own, in which the system would discard a SIGTSTP.
void Slots::suspend(const std::function<void()>& pause) {
  const std::lock_guard starting(starting_);
  const std::lock_guard lock(mutex_);
  const auto signal_all = [this](int number) {
    for (const Taken* task : taken_) {
      if (task != nullptr) task->session_->signal(number);
    }
  };
  signal_all(SIGSTOP);
  const auto began = std::chrono::steady_clock::now();
  pause();
  time_suspended_ += std::chrono::steady_clock::now() - began;
  signal_all(SIGCONT);
}

std::chrono::steady_clock::time_point Slots::task_time() const {
  const std::lock_guard lock(mutex_);
  return std::chrono::steady_clock::now() - time_suspended_;
}

bool Slots::were_in_use_after(std::chrono::steady_clock::time_point time) const {
  const std::lock_guard lock(mutex_);
  return last_end_ > time || std::ranges::any_of(taken_, std::identity());
}

}  // namespace program
