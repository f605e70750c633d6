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
  slots_.shells_[index_] = &*shell_;
  if (slots_.are_abandoned_) shell_->signal_group(SIGKILL);
}

Slots::Taken::~Taken() {
  if (!session_) return;
  session_->kill();
  release();
}

Slots::Taken::End Slots::Taken::end(bool has_shell_ended) {
  bool left_processes = false;
  if (has_shell_ended && !slots_.are_abandoned_) {
    left_processes = session_->kill_leftovers(leftover_grace);
  } else {
    session_->kill();
  }
  release();
  return {shell_->reap(), left_processes};
}

void Slots::Taken::release() {
  session_.reset();
  slots_.guardian_.leave(index_);
  const std::lock_guard lock(slots_.mutex_);
  if (std::exchange(slots_.shells_[index_], nullptr) != nullptr) slots_.last_end_ = std::chrono::steady_clock::now();
  slots_.free_.push_back(index_);
}

Slots::Slots(std::size_t count, const Guardian& guardian) : guardian_(guardian), shells_(count) {
  for (std::size_t slot = count; slot > 0; --slot) free_.push_back(slot - 1);
}

// Each task's own thread then kills the rest of its session.
void Slots::abandon() {
  const std::lock_guard lock(mutex_);
  are_abandoned_ = true;
  for (const Child* shell : shells_) {
    if (shell != nullptr) shell->signal_group(SIGKILL);
  }
}

bool Slots::were_in_use_after(std::chrono::steady_clock::time_point time) const {
  const std::lock_guard lock(mutex_);
  return last_end_ > time || std::ranges::any_of(shells_, std::identity());
}

}  // namespace program
