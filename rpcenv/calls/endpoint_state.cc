#include "rpcenv/calls/endpoint_state.h"

#include <vector>

#include "rpcenv/calls/caller.h"

namespace rpcenv::detail {

void EndpointWork::join(EndpointState& endpoint, std::weak_ptr<EndpointWork> self, StopDelay delay) {
  endpoint_ = endpoint.shared_from_this();
  const std::lock_guard lock(endpoint.work_mutex_);
  if (State fresh = State::fresh; !state_.compare_exchange_strong(fresh, State::joined)) return;
  self_ = std::move(self);
  delay_ = std::move(delay);
  endpoint.work_.push_back(*this);
}

void EndpointWork::hold(EndpointState& endpoint, StopDelay delay) {
  endpoint_ = endpoint.shared_from_this();
  delay_ = std::move(delay);
  state_.store(State::held, std::memory_order_relaxed);
}

void EndpointWork::leave() {
  const State before = state_.exchange(State::left);
  if (before == State::joined) unlist();
  if (before != State::held) return;
  const std::shared_ptr<EndpointState> endpoint = std::move(endpoint_);
  delay_.reset();
}

void EndpointWork::unlist() {
  const std::shared_ptr<EndpointState> endpoint = std::move(endpoint_);
  StopDelay ends_after_the_lock;
  const std::lock_guard lock(endpoint->work_mutex_);
  endpoint->work_.erase(endpoint->work_.iterator_to(*this));
  ends_after_the_lock = std::move(delay_);
}

EndpointState::EndpointState(Caller& home, Inbox::Concurrency concurrency, Watchdog& watchdog)
    : home_(home),
      inbox_(std::make_shared<Inbox>(concurrency)),
      meter_(home.runtime(), watchdog, home.conf().slow_handler_time) {}

void EndpointState::close_inbox_when_done() {
  if ((delays_.fetch_or(closing) & count_mask) == 0) inbox_->close();
}

void EndpointState::announce(StopStep step) {
  std::vector<std::weak_ptr<EndpointWork>> all = home_.operations_of(*this);
  std::unique_lock lock(work_mutex_);
  for (const EndpointWork& work : work_) all.push_back(work.self_);
  lock.unlock();
  when_unlocked([all = std::move(all), step] {
    for (const auto& weak : all) {
      if (const auto work = weak.lock()) work->on_stop_step(step);
    }
  });
}

}  // namespace rpcenv::detail
