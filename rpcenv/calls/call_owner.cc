#include "rpcenv/calls/call_owner.h"

#include <atomic>

#include "rpcenv/calls/caller.h"
#include "serialization/base/refusals.h"

namespace rpcenv::detail {
namespace {

constinit std::atomic<std::uint64_t> last_id = 0;

// What all the copies of a `StopDelay` share.
struct CloseAtEnd {
  explicit CloseAtEnd(std::shared_ptr<CallOwner> kept) : owner(std::move(kept)) {}
  CloseAtEnd(const CloseAtEnd&) = delete;
  CloseAtEnd& operator=(const CloseAtEnd&) = delete;
  ~CloseAtEnd() { owner->inbox().close(); }

  std::shared_ptr<CallOwner> owner;
};

}  // namespace

CallOwner::CallOwner(Caller& home, Inbox::Concurrency concurrency, Watchdog& watchdog, Duration slow_time)
    : id_(++last_id),
      home_(home),
      inbox_(std::make_shared<Inbox>(concurrency)),
      meter_(home.runtime(), watchdog, slow_time) {}

void CallOwner::begin_life() {
  persist([this] { own_delay_ = StopDelay({std::make_shared<CloseAtEnd>(shared_from_this()), this}); });
}

StopDelay CallOwner::begin_unwinding() {
  StopDelay last = std::exchange(own_delay_, {});
  persist([this] {
    home_.fail_calls_of(*this);
    for (const auto& other : other_callers()) other->fail_calls_of(*this);
  });
  return last;
}

void CallOwner::on_call_through(Caller& caller) {
  if (&caller == &home_) return;
  const std::shared_ptr<Caller> other = caller.share();
  const std::lock_guard lock(mutex_);
  std::erase_if(other_callers_, [&](const auto& known) {
    return known.expired() || !(known.owner_before(other) || other.owner_before(known));
  });
  other_callers_.push_back(other);
}

std::vector<std::shared_ptr<Caller>> CallOwner::other_callers() const {
  std::vector<std::shared_ptr<Caller>> alive;
  const std::lock_guard lock(mutex_);
  for (const auto& known : other_callers_) {
    if (auto other = known.lock()) alive.push_back(std::move(other));
  }
  return alive;
}

}  // namespace rpcenv::detail
