#include "transport/lane_budget.h"

#include <algorithm>

namespace rpcenv {

/// Holds a budget's lock. At its end it makes the loans that have become possible, unlocks, and tells the senders.
class LaneBudget::Transaction {
 public:
  explicit Transaction(LaneBudget& budget) : budget_(budget), lock_(budget.mutex_) {}
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  ~Transaction() {
    while (!budget_.waiting_.empty() && can_lend(budget_.waiting_.front().wanted_)) lend(budget_.waiting_.front());
    lock_.unlock();
    for (const auto& [sender, bytes] : grants_) {
      if (const auto link = sender.lock()) link->grant(budget_.lane_, bytes);
    }
  }

  bool can_lend(std::size_t bytes) const { return budget_.lent_ == 0 || budget_.lent_ + bytes <= budget_.limit_; }

  void repay(Account& account, std::size_t bytes) {
    if (bytes == 0) return;
    account.loan_ -= bytes;
    budget_.lent_ -= bytes;
    if (account.loan_ == 0) budget_.borrowers_.erase(budget_.borrowers_.iterator_to(account));
  }

  void repay_from_owed(Account& account) {
    const std::size_t bytes = std::min(account.loan_, account.owed_);
    account.owed_ -= bytes;
    repay(account, bytes);
  }

  void refund(Account& account) { grant(account, std::exchange(account.owed_, 0)); }

  void stop_waiting(Account& account) {
    if (std::exchange(account.wanted_, 0) > 0) budget_.waiting_.erase(budget_.waiting_.iterator_to(account));
  }

 private:
  void lend(Account& account) {
    if (account.loan_ == 0) budget_.borrowers_.push_back(account);
    account.loan_ += account.wanted_;
    budget_.lent_ += account.wanted_;
    // With the refund, which would otherwise pin as much of a loan that the sender finds it does not need.
    grant(account, account.wanted_ + std::exchange(account.owed_, 0));
    stop_waiting(account);
  }

  void grant(Account& account, std::size_t bytes) {
    if (bytes == 0 || account.closed_) return;
    account.credit_ += bytes;
    grants_.emplace_back(account.link_.weak_from_this(), bytes);
  }

  LaneBudget& budget_;
  std::unique_lock<std::mutex> lock_;
  std::vector<std::pair<std::weak_ptr<Link>, std::size_t>> grants_;
};

void LaneBudget::set_limit(std::size_t bytes) {
  const Transaction transaction(*this);
  limit_ = bytes;
}

LaneBudget::Usage LaneBudget::usage() const {
  const std::lock_guard lock(mutex_);
  return {limit_, lent_, waiting_.size()};
}

bool Account::charge(std::size_t cost) {
  if (credit_.load() < cost) return false;
  credit_ -= cost;
  return true;
}

void Account::release(std::size_t cost) {
  LaneBudget::Transaction transaction(*budget_);
  owed_ += cost;
  if (closed_ || !budget_->waiting_.empty()) transaction.repay_from_owed(*this);
  if (owed_ >= window_ / 4) transaction.refund(*this);
}

void Account::want(std::size_t bytes) {
  LaneBudget::Transaction transaction(*budget_);
  if (closed_ || bytes == 0) return;
  // Refunds are batched, so a loan may be free already. While senders wait, `release` sees to that.
  if (budget_->waiting_.empty() && !transaction.can_lend(bytes)) {
    for (auto next = budget_->borrowers_.begin(); next != budget_->borrowers_.end();) {
      transaction.repay_from_owed(*next++);
    }
  }
  if (std::exchange(wanted_, bytes) == 0) budget_->waiting_.push_back(*this);
  transaction.refund(*this);
}

bool Account::take_back(std::size_t bytes) {
  LaneBudget::Transaction transaction(*budget_);
  if (bytes > loan_ || credit_.load() < window_ + bytes) return false;
  credit_ -= bytes;
  transaction.repay(*this, bytes);
  return true;
}

bool Account::settle() {
  LaneBudget::Transaction transaction(*budget_);
  transaction.repay_from_owed(*this);
  transaction.refund(*this);
  return loan_ == 0 && wanted_ == 0 && credit_.load() == window_;
}

void Account::close() {
  LaneBudget::Transaction transaction(*budget_);
  closed_ = true;
  transaction.stop_waiting(*this);
  owed_ += credit_.exchange(0);
  transaction.repay_from_owed(*this);
}

}  // namespace rpcenv
