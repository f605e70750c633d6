#include "rpcenv/calls/cancellation.h"

namespace rpcenv::detail {

std::uint64_t Cancellation::add(Listener listener) {
  std::unique_lock lock(mutex_);
  if (state_ == State::open) return listeners_.emplace(++last_number_, std::move(listener)).first->first;
  const bool has_fired = state_ == State::fired;
  lock.unlock();
  if (has_fired) listener();
  return 0;
}

void Cancellation::remove(std::uint64_t number) {
  const std::lock_guard lock(mutex_);
  listeners_.erase(number);
}

bool Cancellation::has_fired() const {
  const std::lock_guard lock(mutex_);
  return state_ == State::fired;
}

void Cancellation::end(State state) {
  const std::lock_guard lock(mutex_);
  if (state_ != State::open) return;
  state_ = state;
  when_unlocked([listeners = std::exchange(listeners_, {}), state] {
    if (state != State::fired) return;
    for (const auto& entry : listeners) entry.second();
  });
}

}  // namespace rpcenv::detail
