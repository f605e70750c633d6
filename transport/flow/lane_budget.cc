#include "transport/flow/lane_budget.h"

#include <algorithm>

namespace rpcenv {

/// Holds a budget's lock. At its end it makes the loans that have become possible, unlocks, and tells the senders.
class LaneBudget::Transaction {
 public:
  explicit Transaction(LaneBudget& budget) : budget_(budget), lock_(budget.mutex_) {}
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  ~Transaction() {
    const std::size_t lacking = lend_to_those_who_wait();
    const bool wants_share = lacking > 0 && !std::exchange(budget_.awaits_share_, true);
    const std::size_t needed = budget_.limit_ == 0 ? std::min(budget_.share_, budget_.lent_) : 0;
    const std::size_t spare = budget_.share_ - needed;
    budget_.share_ = needed;
    lock_.unlock();
    for (const auto& [sender, bytes] : grants_) {
      if (const auto link = sender.lock()) link->grant(budget_.lane_, bytes);
    }
    if (spare > 0) budget_.unregistered_->give_back(spare);
    if (wants_share) budget_.unregistered_->want(budget_, lacking);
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

  void refund(Account& account) {
    is_held(account) ? repay_from_owed(account) : grant(account, std::exchange(account.owed_, 0));
  }

  void start_waiting(Account& account) {
    if (account.wanted_ > 0 && !account.among_waiting_.is_linked()) budget_.waiting_.push_back(account);
  }

  void stop_waiting(Account& account) {
    account.wanted_ = 0;
    if (account.among_waiting_.is_linked()) budget_.waiting_.erase(budget_.waiting_.iterator_to(account));
  }

 private:
  // Withheld refunds are what bounds the replies of a name whose asks are never made to wait.
  bool is_held(Account& account) const {
    if (account.closed_) return false;
    if (account.is_held_by_link_ || account.held_messages_ > 0) return true;
    if (!account.link_.has_reply_backlog()) return false;
    const auto resume = [weak = account.weak_from_this()] {
      if (const auto held = weak.lock()) held->resume();
    };
    account.is_held_by_link_ = account.link_.hold(budget_.lane_, resume);
    return account.is_held_by_link_;
  }

  // Returns the share that the next loan needs, if the name is not registered.
  std::size_t lend_to_those_who_wait() {
    while (!budget_.waiting_.empty()) {
      Account& next = budget_.waiting_.front();
      if (is_held(next)) {
        budget_.waiting_.pop_front();
        continue;
      }
      if (!can_lend(next.wanted_)) break;
      if (budget_.limit_ == 0 && budget_.share_ < next.wanted_) return next.wanted_;
      lend(next);
    }
    return 0;
  }

  // A sender that has spent a loan and wants more may be far away, so its loan doubles with each round trip. That takes
  // at most half of what is free, and nothing that others wait for.
  std::size_t size_of_loan(const Account& account) const {
    const bool is_alone = budget_.waiting_.size() == 1;
    const std::size_t free = budget_.limit_ - std::min(budget_.limit_, budget_.lent_);
    return std::max(account.wanted_, is_alone ? std::min(account.loan_, free / 2) : 0);
  }

  void lend(Account& account) {
    const std::size_t bytes = size_of_loan(account);
    if (account.loan_ == 0) budget_.borrowers_.push_back(account);
    account.loan_ += bytes;
    budget_.lent_ += bytes;
    // With the refund, which would otherwise pin as much of a loan that the sender finds it does not need.
    grant(account, bytes + std::exchange(account.owed_, 0));
    stop_waiting(account);
  }

  void grant(Account& account, std::size_t bytes) {
    if (bytes == 0 || account.closed_) return;
    account.granted_ += bytes;
    grants_.emplace_back(account.link_.weak_from_this(), bytes);
  }

  LaneBudget& budget_;
  std::unique_lock<std::mutex> lock_;
  std::vector<std::pair<std::weak_ptr<Link>, std::size_t>> grants_;
};

void LaneBudget::on_registered(std::size_t limit) {
  const Transaction transaction(*this);
  limit_ = limit;
}

void LaneBudget::on_unregistered() {
  Transaction transaction(*this);
  limit_ = 0;
  for (Account& account : accounts_) {
    account.written_off_ = account.queued_.load();
    account.owed_ += account.written_off_ - std::exchange(account.dequeued_, account.written_off_);
    account.held_messages_ = 0;
    transaction.start_waiting(account);
    transaction.repay_from_owed(account);
    transaction.refund(account);
  }
}

void LaneBudget::on_share(std::size_t bytes) {
  const Transaction transaction(*this);
  share_ += bytes;
  awaits_share_ = false;
}

LaneBudget::Usage LaneBudget::usage() const {
  const std::lock_guard lock(mutex_);
  return {lent_, waiting_.size()};
}

Account::Account(std::shared_ptr<LaneBudget> budget, Link& link, std::size_t window)
    : budget_(std::move(budget)), link_(link), window_(window), granted_(window) {
  const std::lock_guard lock(budget_->mutex_);
  budget_->accounts_.push_back(*this);
}

Account::~Account() {
  close();
  const std::lock_guard lock(budget_->mutex_);
  budget_->accounts_.erase(budget_->accounts_.iterator_to(*this));
}

bool Account::charge(std::size_t cost) {
  if (credit() < cost) return false;
  spent_.store(spent_.load(std::memory_order_relaxed) + cost, std::memory_order_release);
  return true;
}

std::uint64_t Account::queue(std::size_t cost) {
  const std::uint64_t position = queued_.load(std::memory_order_relaxed) + cost;
  queued_.store(position, std::memory_order_release);
  return position;
}

void Account::release(std::size_t cost, std::uint64_t position) {
  LaneBudget::Transaction transaction(*budget_);
  ++budget_->releases_;
  if (position != 0) {
    if (position <= written_off_) return;
    dequeued_ += cost;
  }
  owed_ += cost;
  if (closed_ || budget_->limit_ == 0 || !budget_->waiting_.empty()) transaction.repay_from_owed(*this);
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
  wanted_ = bytes;
  transaction.start_waiting(*this);
  transaction.refund(*this);
}

bool Account::waits_for_moving_inbox() {
  const std::lock_guard lock(budget_->mutex_);
  return std::exchange(releases_seen_, budget_->releases_) != budget_->releases_ && wanted_ > 0;
}

void Account::on_held(std::uint64_t position) {
  const std::lock_guard lock(budget_->mutex_);
  if (position > written_off_) ++held_messages_;
}

void Account::on_resumed(std::uint64_t position) {
  LaneBudget::Transaction transaction(*budget_);
  if (position <= written_off_ || --held_messages_ > 0) return;
  transaction.start_waiting(*this);
  transaction.refund(*this);
}

void Account::resume() {
  LaneBudget::Transaction transaction(*budget_);
  is_held_by_link_ = false;
  transaction.start_waiting(*this);
  transaction.refund(*this);
}

bool Account::take_back(std::size_t bytes) {
  LaneBudget::Transaction transaction(*budget_);
  if (bytes > loan_ || credit() < window_ + bytes) return false;
  granted_ -= bytes;
  transaction.repay(*this, bytes);
  return true;
}

bool Account::settle() {
  LaneBudget::Transaction transaction(*budget_);
  transaction.repay_from_owed(*this);
  transaction.refund(*this);
  return loan_ == 0 && wanted_ == 0 && credit() == window_;
}

void Account::close() {
  LaneBudget::Transaction transaction(*budget_);
  closed_ = true;
  transaction.stop_waiting(*this);
  owed_ += credit();
  granted_ = spent_.load();
  transaction.repay_from_owed(*this);
}

}  // namespace rpcenv
