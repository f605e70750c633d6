#include "executor/slots.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <csignal>
#include <utility>

namespace program {

using namespace std::chrono_literals;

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
}

Slots::Taken::~Taken() {
  if (session_) end(false, [] {});
}

Slots::Taken::End Slots::Taken::end(bool has_shell_ended, const std::function<void()>& meanwhile) {
  const bool have_any_stayed = session_->end(has_shell_ended, meanwhile);
  release();
  return {shell_->reap(), has_shell_ended && have_any_stayed};
}

void Slots::Taken::release() {
  slots_.guardian_.leave(index_);
  const std::lock_guard lock(slots_.mutex_);
  session_.reset();
  if (std::exchange(slots_.taken_[index_], nullptr) != nullptr) slots_.last_end_ = std::chrono::steady_clock::now();
  slots_.free_.push_back(index_);
  slots_.freed_.notify_all();
}

Slots::Slots(std::size_t count, const Guardian& guardian)
    : guardian_(guardian), abandoned_(checked(::eventfd(0, EFD_CLOEXEC), "make an eventfd")), taken_(count) {
  for (std::size_t slot = count; slot > 0; --slot) free_.push_back(slot - 1);
}

// A thread that waits for the driver to take output learns of it later, when the env shuts down.
void Slots::abandon() {
  are_abandoned_ = true;
  ::eventfd_write(abandoned_, 1);
  std::unique_lock lock(mutex_);
  freed_.wait_for(lock, ProcessSession::time_to_clean_up + 500ms, [this] { return free_.size() == taken_.size(); });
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
