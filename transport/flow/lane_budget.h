// The receiving side of credit.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <boost/intrusive/list.hpp>

#include "transport/flow/shared_budget.h"
#include "transport/link.h"

namespace rpcenv {

class LaneBudget;

/// The bytes that one sender may have on one lane: its window and its loan. At any time each of them is the sender's
/// credit, or is held by a message, or is owed for a message that has left. Any thread may call it.
class Account : public std::enable_shared_from_this<Account> {
 public:
  /// `link` must outlive the account.
  Account(std::shared_ptr<LaneBudget> budget, Link& link, std::size_t window);
  Account(const Account&) = delete;
  Account& operator=(const Account&) = delete;
  ~Account();

  Link& link() const { return link_; }
  const std::string& lane() const;

  /// Where the layer above keeps what it has found under the lane's name. For the thread that charges.
  std::weak_ptr<void>& recipient() { return recipient_; }

  /// The sender spends credit on a message. False if it has too little. For one thread at a time.
  [[nodiscard]] bool charge(std::size_t cost);
  /// A message enters its endpoint's inbox. Returns its position, for `release`. For the thread that charges.
  std::uint64_t queue(std::size_t cost);
  /// That message has left. `position` is 0 if it was never queued.
  void release(std::size_t cost, std::uint64_t position);
  /// The sender asks for a loan, in place of any that it still waits for.
  void want(std::size_t bytes);
  /// The sender hands back credit. False if it has not so much above its window. Not beside `charge`.
  [[nodiscard]] bool take_back(std::size_t bytes);
  /// Refunds what is owed, however little. Returns whether the account is now as good as new.
  bool settle();
  /// The sender has gone. Its messages repay the rest of its loan as they leave. Not beside `charge`.
  void close();

  /// The sender gets no credit while the link holds the lane, nor until the messages that were held have all started.
  void on_held(std::uint64_t position);
  void on_resumed(std::uint64_t position);

  bool has_unspent_loan() const { return credit() > window_; }
  /// Changes whenever the sender is given credit.
  std::uint64_t granted() const { return granted_.load(); }
  /// Whether the sender waits for a loan, and messages have left the inbox since the last call.
  bool waits_for_moving_inbox();

 private:
  friend class LaneBudget;
  using Hook = boost::intrusive::list_member_hook<>;

  std::uint64_t credit() const { return granted_.load() - spent_.load(); }
  void resume();

  const std::shared_ptr<LaneBudget> budget_;
  Link& link_;
  const std::size_t window_;
  // One thread charges and another releases, so each has its own cache line.
  alignas(64) std::atomic<std::uint64_t> granted_;  // Written under the budget's mutex.
  std::atomic<std::uint64_t> spent_ = 0;            // This and the next are written by the thread that charges.
  std::atomic<std::uint64_t> queued_ = 0;           // The bytes of all messages so far that entered an inbox.
  std::weak_ptr<void> recipient_;

  // Guarded by the budget's mutex.
  alignas(64) std::size_t loan_ = 0;
  std::size_t owed_ = 0;
  std::size_t wanted_ = 0;
  std::uint64_t dequeued_ = 0;     // How many of `queued_` have been released or written off.
  std::uint64_t written_off_ = 0;  // The last position that was.
  std::uint64_t releases_seen_ = 0;
  std::size_t held_messages_ = 0;
  bool is_held_by_link_ = false;
  bool closed_ = false;
  Hook among_all_;
  Hook among_borrowers_;
  Hook among_waiting_;
};

/// Stands for one message's bytes, and gives them back to its sender when it is destroyed.
class Receipt {
 public:
  Receipt() = default;
  Receipt(std::shared_ptr<Account> account, std::size_t cost)
      : account_(std::move(account)), cost_(static_cast<std::uint32_t>(cost)) {}
  Receipt(Receipt&&) noexcept = default;
  Receipt& operator=(Receipt&& other) noexcept {
    std::swap(account_, other.account_);
    std::swap(cost_, other.cost_);
    std::swap(position_, other.position_);
    std::swap(is_held_, other.is_held_);
    return *this;
  }
  ~Receipt() {
    if (account_) account_->release(cost_, position_);
  }

  /// Just before its message is put in an inbox.
  void mark_queued() { position_ = account_->queue(cost_); }

  /// Its message has been put aside there.
  void mark_held() {
    is_held_ = true;
    account_->on_held(position_);
  }
  /// Its message has got its turn.
  void mark_started() {
    if (std::exchange(is_held_, false)) account_->on_resumed(position_);
  }

  explicit operator bool() const { return account_ != nullptr; }

  Link& link() const { return account_->link(); }
  const std::string& lane() const { return account_->lane(); }
  std::weak_ptr<void>& recipient() const { return account_->recipient(); }
  std::size_t cost() const { return cost_; }

 private:
  std::shared_ptr<Account> account_;
  std::uint64_t position_ = 0;
  std::uint32_t cost_ = 0;  // A message has less than 2 GiB.
  bool is_held_ = false;
};

/// Lends one inbox's byte limit to its senders: first come first served, and always when nothing is lent.
/// While its name is not registered it has no limit of its own, and makes one loan at a time from `unregistered`.
/// Any thread may call it. `mutex_` guards its accounts too, and a link is only asked
/// under it whether it holds the lane.
class LaneBudget final : public SharedBudget::Member {
 public:
  struct Usage {
    std::size_t lent;
    std::size_t waiting_senders;
  };

  LaneBudget(std::string_view lane, std::shared_ptr<SharedBudget> unregistered)
      : lane_(lane), unregistered_(std::move(unregistered)) {}
  ~LaneBudget() override { unregistered_->forget(*this); }

  void on_registered(std::size_t limit);
  /// Once the inbox takes no more. Its backlog is refunded at once, so that it holds up neither the refusals for this
  /// name nor the next endpoint to have it.
  void on_unregistered();
  Usage usage() const;

 private:
  friend class Account;
  class Transaction;
  template <Account::Hook Account::*hook>
  using Accounts = boost::intrusive::list<Account, boost::intrusive::member_hook<Account, Account::Hook, hook>>;

  void on_share(std::size_t bytes) override;

  const std::string lane_;
  const std::shared_ptr<SharedBudget> unregistered_;
  alignas(64) mutable std::mutex mutex_;
  std::size_t limit_ = 0;  // 0 while the name is not registered.
  std::size_t lent_ = 0;
  std::uint64_t releases_ = 0;
  std::size_t share_ = 0;  // Of `unregistered_`.
  bool awaits_share_ = false;
  Accounts<&Account::among_all_> accounts_;
  Accounts<&Account::among_borrowers_> borrowers_;
  Accounts<&Account::among_waiting_> waiting_;
};

inline const std::string& Account::lane() const { return budget_->lane_; }

}  // namespace rpcenv
