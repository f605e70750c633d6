#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <memory>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "serialization/base/block_pool.h"
#include "transport/flow/budget.h"
#include "transport/link.h"

namespace rpcenv {

/// The sending side of credit: the requests that wait for one lane, in order, and the credit to pay for them.
/// Those within the limit, and always the first, are *admitted*; the others wait in line for that.
/// Dead letters of the lane count against the limit for sends. For one thread at a time.
class OutboxLane {
 public:
  /// The ids of waiting sends that have been admitted.
  using Admitted = std::vector<CallId>;
  using Queue = std::list<Outgoing, PoolAllocator<Outgoing>>;

  OutboxLane(std::size_t window, std::size_t limit, std::shared_ptr<Budget> dead_letters = nullptr)
      : window_(window), limit_(limit), dead_letters_(std::move(dead_letters)), credit_(window) {}
  OutboxLane(const OutboxLane&) = delete;
  OutboxLane& operator=(const OutboxLane&) = delete;

  bool empty() const { return queue_.empty(); }
  std::size_t size() const { return queue_.size(); }
  std::size_t queued_bytes() const { return queued_bytes_; }
  bool has_excess() const { return credit_ > window_; }
  bool is_as_new() const { return empty() && credit_ == window_; }

  /// Pays for a message that need not queue, if nothing waits and the credit covers it.
  bool pay_at_once(std::size_t cost) { return empty() && dead_bytes() == 0 && pay(cost); }
  /// Leaves `message` and returns false if it is a plain send and cannot be admitted at once.
  bool push(Outgoing& message, Admitted& admitted);
  const Outgoing& front() const { return queue_.front(); }
  bool is_short_of_credit() const { return admitted_bytes_ > 0 && front().cost() > credit_; }
  bool can_pop() const { return admitted_bytes_ > 0 && front().cost() <= credit_; }
  /// Pays for the first message.
  Outgoing pop(Admitted& admitted);
  bool withdraw(CallId call, Admitted& admitted);
  /// Admits those that now have room.
  void admit(Admitted& admitted);
  Queue clear();

  void add_credit(std::size_t bytes) { credit_ += bytes; }
  /// Whether `take_excess` or `take_want` has something to say for a lane that is short of credit.
  bool must_ask_for_credit() const { return is_short_of_credit() && (has_excess() || !wanted_); }
  /// The loan to ask for if the credit does not cover the first message, once for each message. Otherwise 0.
  std::size_t take_want();
  /// Gives up all credit above the window.
  std::size_t take_excess() { return give_up_above_window(credit_); }
  /// Gives up the credit above the window that has lain unused since the last call.
  std::size_t take_idle_excess();

 private:
  using Position = Queue::iterator;

  bool pay(std::size_t cost) {
    if (cost > credit_) return false;
    credit_ -= cost;
    least_credit_ = std::min(least_credit_, credit_);
    return true;
  }
  std::size_t dead_bytes() const { return dead_letters_ ? dead_letters_->used() : 0; }
  bool fits(const Outgoing& message) const;
  Outgoing remove(Position position, bool is_admitted, Admitted& admitted);
  std::size_t give_up_above_window(std::size_t level);

  struct Indexed {
    Position position;
    bool is_admitted;
  };

  const std::size_t window_;
  const std::size_t limit_;
  const std::shared_ptr<Budget> dead_letters_;
  std::size_t credit_;
  std::size_t least_credit_ = 0;
  bool wanted_ = false;
  Queue queue_;
  Position first_unadmitted_ = queue_.end();
  boost::unordered_flat_map<CallId, Indexed> calls_;
  std::size_t queued_bytes_ = 0;
  std::size_t admitted_bytes_ = 0;
};

}  // namespace rpcenv
