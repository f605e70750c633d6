#include "rpcenv/calls/call_owner.h"

#include <atomic>

#include "rpcenv/calls/caller.h"

namespace rpcenv::detail {
namespace {

constinit std::atomic<std::uint64_t> last_id = 0;

}  // namespace

CallOwner::CallOwner(Caller& home, Inbox::Concurrency concurrency, Watchdog& watchdog, Duration slow_time)
    : id_(++last_id),
      home_(home),
      inbox_(std::make_shared<Inbox>(concurrency)),
      meter_(home.runtime(), watchdog, slow_time) {}

StopDelay CallOwner::delay_stop(bool is_accepted_work, bool is_progress) {
  const bool is_cancelled = cancelled_ >= (is_accepted_work ? Cancels::all : Cancels::background);
  return {shared_from_this(), is_cancelled ? AcceptedWork::Piece() : work_.begin(is_progress)};
}

void CallOwner::fail_calls(Cancels which) {
  home_.fail_calls_of(*this, which);
  for (const auto& other : other_callers()) other->fail_calls_of(*this, which);
}

void CallOwner::unwind(Cancels which) {
  cancelled_ = which;
  fail_calls(which);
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
