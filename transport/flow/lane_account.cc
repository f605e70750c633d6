#include "transport/flow/lane_account.h"

#include <algorithm>
#include <mutex>

namespace rpcenv {

std::shared_ptr<Budget> InboxBudget::on_registered(std::size_t limit) {
  auto own = std::make_shared<Budget>(limit);
  use(own);
  return own;
}

void InboxBudget::use(const std::shared_ptr<Budget>& budget) {
  const std::lock_guard lock(mutex_);
  current_ = budget;
  for (LaneAccount& account : accounts_) account.use_budget(budget, budget != unregistered_);
}

LaneAccount::LaneAccount(std::shared_ptr<InboxBudget> inbox, Link& link, std::size_t window)
    : inbox_(std::move(inbox)), link_(link), credit_(window) {
  credit_.refund();  // The sender knows the window from our Hello.
  const std::lock_guard lock(inbox_->mutex_);
  use_budget(inbox_->current_, inbox_->current_ != inbox_->unregistered_);
  inbox_->accounts_.push_back(*this);
}

LaneAccount::~LaneAccount() {
  const std::lock_guard lock(inbox_->mutex_);
  inbox_->accounts_.erase(inbox_->accounts_.iterator_to(*this));
}

void LaneAccount::use_budget(const std::shared_ptr<Budget>& budget, bool is_registered) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(is_registered_, is_registered)) {
    refunded_early_ = queued_.load();
    credit_.consume(refunded_early_ - std::exchange(dequeued_, refunded_early_));
    credit_.shrink_extension();
    paused_messages_ = 0;
  }
  credit_.extension = Reservation(budget, credit_.extension.size());
  request_ = Reservation(budget);
  if (wanted_ > 0 || credit_.owed() > 0) grant_what_is_due();
}

// Refunds are batched. A small extension could hide in such a batch, and the sender would never return it.
void LaneAccount::release(std::size_t cost, std::uint64_t position) noexcept {
  inbox_->releases_.store(inbox_->releases_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  const std::lock_guard lock(mutex_);
  if (position != 0) {
    if (position <= refunded_early_) return;
    dequeued_ += cost;
  }
  credit_.consume(cost);
  const std::size_t batch = credit_.window() / 4;
  if (credit_.extension.size() < batch || is_closed_ || !is_registered_ || request_.budget()->waiters() > 0)
    credit_.shrink_extension();
  // A busy lane's batch grows with its extension, up to a whole window.
  if (credit_.owed() >= batch + std::min(credit_.extension.size() / 4, 3 * batch)) grant_what_is_due();
}

void LaneAccount::want(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes > 0) wanted_ = bytes;
  grant_what_is_due();
}

bool LaneAccount::take_back(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  credit_.shrink_extension();
  return credit_.take_back(bytes);
}

bool LaneAccount::settle() {
  const std::lock_guard lock(mutex_);
  credit_.shrink_extension();
  grant_what_is_due();
  return credit_.extension.size() == 0 && wanted_ == 0 && credit_.credit() == credit_.window();
}

bool LaneAccount::waits_for_moving_inbox() {
  const std::lock_guard lock(mutex_);
  const std::uint64_t releases = inbox_->releases_;
  return std::exchange(releases_seen_, releases) != releases && wanted_ > 0;
}

void LaneAccount::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  credit_.consume(credit_.credit());
  grant_what_is_due();
}

void LaneAccount::count_paused(std::uint64_t position, int change) {
  const std::lock_guard lock(mutex_);
  if (position <= refunded_early_) return;
  paused_messages_ += change;
  grant_what_is_due();
}

// Some asks are answered without passing an inbox. Withholding credit is what bounds their replies.
bool LaneAccount::is_paused() {
  if (is_paused_by_link_ || paused_messages_ > 0) return true;
  if (!link_.has_reply_backlog()) return false;
  is_paused_by_link_ = link_.must_pause(lane(), [weak = self] {
    const auto account = weak.lock();
    if (!account) return;
    const std::lock_guard lock(account->mutex_);
    account->is_paused_by_link_ = false;
    account->grant_what_is_due();
  });
  return is_paused_by_link_;
}

void LaneAccount::grant_what_is_due() {
  if (is_closed_ || is_paused()) {
    request_.resize(0);
    return credit_.shrink_extension();
  }
  const auto on_granted = [weak = self] {
    if (const auto account = weak.lock()) account->want(0);
  };
  if (wanted_ > 0 && request_.request(wanted_, on_granted)) {
    // A sender that needs more again may be far away, so its extension doubles with each round trip. That takes at
    // most half of what is free, and nothing that others wait for.
    const Budget& budget = *request_.budget();
    const std::size_t before = credit_.extension.size();
    const std::size_t doubling = is_registered_ && budget.waiters() == 0 ? std::min(before, budget.free() / 2) : 0;
    credit_.extension.resize(before + std::max(std::exchange(wanted_, 0), doubling));
    request_.resize(0);
  }
  const std::size_t bytes = credit_.refund();
  if (bytes == 0) return;
  when_unlocked([sender = link_.weak_from_this(), inbox = inbox_, bytes] {
    if (const auto link = sender.lock()) link->send_control({frames::Credit{inbox->lane_, bytes}});
  });
}

}  // namespace rpcenv
