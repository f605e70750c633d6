#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "transport/flow/credit_account.h"
#include "transport/link.h"

namespace rpcenv {

class InboxBudget;

/// The receiving side of flow control for one lane of one link. It refunds credit as messages are handled, and extends
/// the window from the inbox's budget when the sender asks. Any thread may call it, except where it says otherwise.
class LaneAccount : public boost::intrusive::list_base_hook<> {
 public:
  /// `link` must outlive the account.
  LaneAccount(std::shared_ptr<InboxBudget> inbox, Link& link, std::size_t window);
  LaneAccount(const LaneAccount&) = delete;
  LaneAccount& operator=(const LaneAccount&) = delete;
  ~LaneAccount();

  Link& link() const { return link_; }
  const std::string& lane() const;
  /// Changes whenever the sender is given credit.
  std::uint64_t granted() const { return credit_.granted(); }
  bool has_unspent_extension() const { return credit_.credit() > credit_.window(); }

  // For the one thread at a time that receives from the sender.
  /// False if the sender has too little credit.
  [[nodiscard]] bool charge(std::size_t cost) { return credit_.charge(cost); }
  /// The sender asks for an extension of `bytes`, in place of any that it still waits for.
  void want(std::size_t bytes);
  [[nodiscard]] bool take_back(std::size_t bytes);
  /// Refunds what is owed, however little. Returns whether the account can now be deleted.
  bool settle();
  /// Whether the sender waits for an extension, and the endpoint has handled a message since the last call.
  bool waits_for_moving_inbox();
  /// The sender has gone. The extension shrinks as its last messages are handled.
  void close();

  /// Its owner sets this before the first `want`.
  std::weak_ptr<LaneAccount> self;
  /// Where the layer above caches the endpoint with the lane's name.
  std::weak_ptr<void> recipient;

 private:
  friend class InboxBudget;
  friend class SpentCredit;

  void release(std::size_t cost, std::uint64_t position) noexcept;
  void count_paused(std::uint64_t position, int change);
  void use_budget(const std::shared_ptr<Budget>& budget, bool is_registered);
  bool is_paused();
  void grant_what_is_due();

  const std::shared_ptr<InboxBudget> inbox_;
  Link& link_;
  // The cost of all messages that have entered an inbox. A message's position is this total just after it.
  alignas(64) std::atomic<std::uint64_t> queued_ = 0;
  CreditAccount credit_;

  Mutex mutex_;
  bool is_registered_ = false;
  bool is_paused_by_link_ = false;
  bool is_closed_ = false;
  int paused_messages_ = 0;
  std::uint64_t dequeued_ = 0;        // How much of `queued_` has been consumed.
  std::uint64_t refunded_early_ = 0;  // Messages up to this position were refunded when their endpoint stopped.
  std::uint64_t releases_seen_ = 0;
  std::size_t wanted_ = 0;
  Reservation request_;  // For `wanted_`.
};

/// The credit that one received message has used. Destroying it gives that back to the sender.
class SpentCredit {
 public:
  SpentCredit() = default;
  SpentCredit(std::shared_ptr<LaneAccount> account, std::size_t cost)
      : account_(std::move(account)), cost_(static_cast<std::uint32_t>(cost)) {}
  SpentCredit(SpentCredit&&) noexcept = default;
  SpentCredit& operator=(SpentCredit&& other) noexcept {
    std::swap(account_, other.account_);
    std::swap(cost_, other.cost_);
    std::swap(position_, other.position_);
    std::swap(is_paused_, other.is_paused_);
    return *this;
  }
  ~SpentCredit() {
    if (account_) account_->release(cost_, position_);
  }

  /// Just before the message is put in an inbox, from the thread that charged it.
  void mark_queued() {
    position_ = account_->queued_.load(std::memory_order_relaxed) + cost_;
    account_->queued_.store(position_, std::memory_order_release);
  }
  /// The sender gets no credit while any of its messages is paused in the inbox.
  void set_paused(bool is_paused) {
    if (std::exchange(is_paused_, is_paused) != is_paused) account_->count_paused(position_, is_paused ? 1 : -1);
  }

  explicit operator bool() const { return account_ != nullptr; }
  Link& link() const { return account_->link(); }
  const std::string& lane() const { return account_->lane(); }
  std::weak_ptr<void>& recipient() const { return account_->recipient; }
  std::size_t cost() const { return cost_; }

 private:
  std::shared_ptr<LaneAccount> account_;
  std::uint64_t position_ = 0;  // 0 if it was never queued.
  std::uint32_t cost_ = 0;      // A message has less than 2 GiB.
  bool is_paused_ = false;
};

/// The budget from which the senders to one name extend their windows. Names that are not registered share one.
/// Any thread may call it.
class InboxBudget {
 public:
  InboxBudget(std::string_view lane, const std::shared_ptr<Budget>& unregistered)
      : lane_(lane), unregistered_(unregistered), current_(unregistered) {}

  /// Returns the endpoint's own budget.
  std::shared_ptr<Budget> on_registered(std::size_t limit);
  /// Once the inbox takes no more. Its backlog is refunded at once, so that it delays neither the refusals for this
  /// name nor the next endpoint to have it.
  void on_unregistered() { use(unregistered_); }

 private:
  friend class LaneAccount;

  void use(const std::shared_ptr<Budget>& budget);

  const std::string lane_;
  const std::shared_ptr<Budget> unregistered_;
  alignas(64) std::atomic<std::uint64_t> releases_ = 0;  // Only changes matter, so increments may be lost.
  Mutex mutex_;
  std::shared_ptr<Budget> current_;
  boost::intrusive::list<LaneAccount> accounts_;
};

inline const std::string& LaneAccount::lane() const { return inbox_->lane_; }

}  // namespace rpcenv
