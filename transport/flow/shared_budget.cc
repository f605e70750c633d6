#include "transport/flow/shared_budget.h"

#include <utility>

namespace rpcenv {

void SharedBudget::want(Member& member, std::size_t bytes) {
  std::unique_lock lock(mutex_);
  member.wanted_ = bytes;
  line_.push_back(member);
  give_out(lock);
}

void SharedBudget::give_back(std::size_t bytes) {
  std::unique_lock lock(mutex_);
  given_ -= bytes;
  give_out(lock);
}

void SharedBudget::forget(Member& member) {
  const std::lock_guard lock(mutex_);
  if (member.in_line_.is_linked()) line_.erase(line_.iterator_to(member));
}

// A member may give its share straight back. That call leaves the next in line to this loop, so nothing recurses.
void SharedBudget::give_out(std::unique_lock<std::mutex>& lock) {
  if (std::exchange(is_giving_out_, true)) return;
  while (!line_.empty() && (given_ == 0 || given_ + line_.front().wanted_ <= limit_)) {
    const std::size_t bytes = line_.front().wanted_;
    std::shared_ptr<Member> member = line_.front().weak_from_this().lock();
    line_.pop_front();
    if (!member) continue;
    given_ += bytes;
    lock.unlock();
    std::exchange(member, nullptr)->on_share(bytes);
    lock.lock();
  }
  is_giving_out_ = false;
}

}  // namespace rpcenv
