// The receiving side of credit.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <boost/intrusive/list.hpp>

#include "transport/link.h"

namespace rpcenv {

class LaneBudget;

/// The bytes that one sender may have on one lane: its window and its loan. At any time each of them is the sender's
/// credit, or is held by a message, or is owed for a message that has left. Any thread may call it.
class Account {
 public:
  /// `link` must outlive the account.
  Account(std::shared_ptr<LaneBudget> budget, Link& link, std::size_t window)
      : budget_(std::move(budget)), link_(link), window_(window), credit_(window) {}
  Account(const Account&) = delete;
  Account& operator=(const Account&) = delete;
  ~Account() { close(); }

  Link& link() const { return link_; }
  const std::string& lane() const;

  /// The sender spends credit on a message. False if it has too little. For one thread at a time.
  [[nodiscard]] bool charge(std::size_t cost);
  /// That message has left.
  void release(std::size_t cost);
  /// The sender asks for a loan, in place of any that it still waits for.
  void want(std::size_t bytes);
  /// The sender hands back credit. False if it has not so much above its window.
  [[nodiscard]] bool take_back(std::size_t bytes);
  /// Refunds what is owed, however little. Returns whether the account is now as good as new.
  bool settle();
  /// The sender has gone. Its messages repay the rest of its loan as they leave.
  void close();

  bool has_unspent_loan() const { return credit_.load() > window_; }

 private:
  friend class LaneBudget;
  using Hook = boost::intrusive::list_member_hook<>;

  const std::shared_ptr<LaneBudget> budget_;
  Link& link_;
  const std::size_t window_;
  // One thread charges and another releases, so each has its own cache line.
  alignas(64) std::atomic<std::size_t> credit_;

  // Guarded by the budget's mutex.
  alignas(64) std::size_t loan_ = 0;
  std::size_t owed_ = 0;
  std::size_t wanted_ = 0;
  bool closed_ = false;
  Hook among_borrowers_;
  Hook among_waiting_;
};

/// Stands for one message's bytes, and gives them back to its sender when it is destroyed.
class Receipt {
 public:
  Receipt() = default;
  Receipt(std::shared_ptr<Account> account, std::size_t cost) : account_(std::move(account)), cost_(cost) {}
  Receipt(Receipt&&) noexcept = default;
  Receipt& operator=(Receipt&& other) noexcept {
    std::swap(account_, other.account_);
    std::swap(cost_, other.cost_);
    return *this;
  }
  ~Receipt() {
    if (account_) account_->release(cost_);
  }

  explicit operator bool() const { return account_ != nullptr; }
  Link& link() const { return account_->link(); }
  const std::string& lane() const { return account_->lane(); }
  std::size_t cost() const { return cost_; }

 private:
  std::shared_ptr<Account> account_;
  std::size_t cost_ = 0;
};

/// Lends one inbox's byte limit to its senders: first come first served, and always when nothing is lent.
/// Any thread may call it. `mutex_` guards its accounts too, and no link is called under it.
class LaneBudget {
 public:
  struct Usage {
    std::size_t limit;
    std::size_t lent;
    std::size_t waiting_senders;
  };

  explicit LaneBudget(std::string_view lane) : lane_(lane) {}

  /// It starts at 0, the limit of a name that is not registered.
  void set_limit(std::size_t bytes);
  Usage usage() const;

 private:
  friend class Account;
  class Transaction;
  template <Account::Hook Account::*hook>
  using Accounts = boost::intrusive::list<Account, boost::intrusive::member_hook<Account, Account::Hook, hook>>;

  const std::string lane_;
  alignas(64) mutable std::mutex mutex_;
  std::size_t limit_ = 0;
  std::size_t lent_ = 0;
  Accounts<&Account::among_borrowers_> borrowers_;
  Accounts<&Account::among_waiting_> waiting_;
};

inline const std::string& Account::lane() const { return budget_->lane_; }

}  // namespace rpcenv
