#include "transport/flow/budget.h"

#include <mutex>

namespace rpcenv {

Reservation& Reservation::operator=(Reservation&& other) noexcept {
  resize(0);
  budget_ = std::move(other.budget_);
  size_ = other.size_.exchange(0);
  return *this;
}

void Reservation::resize(std::size_t least, std::size_t most) noexcept {
  if (!budget_) return;
  const std::lock_guard lock(budget_->mutex_);
  if (is_linked()) budget_->queue_.erase(budget_->queue_.iterator_to(*this));
  const std::size_t used_by_others = budget_->used_ - size_;
  budget_->set_size(*this, std::clamp(budget_->limit_ - std::min(budget_->limit_, used_by_others), least, most));
  wanted_ = 0;
  budget_->grant_waiting(*this);
}

bool Reservation::request(std::size_t size, std::function<void()> on_granted) noexcept {
  const std::lock_guard lock(budget_->mutex_);
  if (size_ >= size) return true;
  budget_->set_size(*this, 0);
  wanted_ = size;
  on_granted_ = std::move(on_granted);
  if (!is_linked()) budget_->queue_.push_back(*this);
  budget_->grant_waiting(*this);
  return wanted_ == 0;
}

void Budget::watch(std::function<void()> on_release) {
  const std::lock_guard lock(mutex_);
  on_release_ = std::move(on_release);
}

void Budget::set_size(Reservation& reservation, std::size_t size) {
  const std::size_t before = reservation.size_.exchange(size);
  used_ += size - before;
  if (before == 0) ++holders_;
  if (size == 0) --holders_;
  if (size < before && on_release_) notifications_.push_back(on_release_);
}

void Budget::grant_waiting(const Reservation& caller) {
  while (!queue_.empty() && (used_ == 0 || queue_.front().wanted_ <= free())) {
    Reservation& next = queue_.front();
    queue_.pop_front();
    if (&next != &caller) notifications_.push_back(std::move(next.on_granted_));
    set_size(next, next.wanted_);
    next.wanted_ = 0;
  }
  waiters_ = queue_.size();
  if (!notifications_.empty() && !std::exchange(is_notifying_, true))
    when_unlocked([self = shared_from_this()] { self->notify(); });
}

// A callback may free its grant, and so cause the next. One loop runs them all, so that they do not recurse.
void Budget::notify() {
  std::unique_lock lock(mutex_);
  while (!notifications_.empty()) {
    std::function<void()> callback = std::move(notifications_.front());
    notifications_.pop_front();
    lock.unlock();
    std::exchange(callback, nullptr)();
    lock.lock();
  }
  is_notifying_ = false;
}

}  // namespace rpcenv
