#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <memory>

#include <boost/unordered/unordered_flat_map.hpp>

#include "serialization/base/block_pool.h"
#include "transport/context.h"
#include "transport/flow/budget.h"
#include "transport/link.h"

namespace rpcenv {

/// The sending side of flow control for one lane: the requests that wait for credit, in order.
///
/// Those within the outbox limit, and always the first, are *admitted*. The others wait for room. The lane's dead
/// letters count against the limit for sends. Its link's `Mutex` guards it.
class OutboxLane {
 public:
  using Queue = std::list<Outgoing, PoolAllocator<Outgoing>>;

  OutboxLane(const TransportContext& context, std::size_t window, std::shared_ptr<Budget> dead_letters = nullptr)
      : context_(context), window_(window), dead_letters_(std::move(dead_letters)), credit_(window) {}
  OutboxLane(const OutboxLane&) = delete;
  OutboxLane& operator=(const OutboxLane&) = delete;

  bool empty() const { return queue_.empty(); }
  std::size_t size() const { return queue_.size(); }
  std::size_t queued_bytes() const { return queued_bytes_; }
  bool has_excess() const { return credit_ > window_; }
  bool is_as_new() const { return empty() && credit_ == window_; }

  /// Pays for a message that need not queue, if nothing waits and the credit covers it.
  bool pay_at_once(const Outgoing& message) {
    if (!empty() || dead_bytes() > 0 || !pay(message.cost())) return false;
    if (message.kind == Outgoing::Kind::waiting_send) report_admitted(message.call);
    return true;
  }
  /// Leaves `message` and returns false if it is a plain send and cannot be admitted at once.
  bool push(Outgoing& message);
  const Outgoing& front() const { return queue_.front(); }
  bool is_short_of_credit() const { return admitted_bytes_ > 0 && front().cost() > credit_; }
  bool can_pop() const { return admitted_bytes_ > 0 && front().cost() <= credit_; }
  /// Pays for the first message.
  Outgoing pop();
  bool withdraw(CallId call);
  /// Admits those that now have room.
  void admit();
  Queue clear();

  void add_credit(std::size_t bytes) { credit_ += bytes; }
  /// Whether `take_excess` or `take_want` has something to say for a lane that is short of credit.
  bool must_ask_for_credit() const { return is_short_of_credit() && (has_excess() || !wanted_); }
  /// The extension to ask for if the credit does not cover the first message, once for each message. Otherwise 0.
  std::size_t take_want();
  /// Gives up all credit above the window.
  std::size_t take_excess() { return give_up_above_window(credit_); }
  /// Gives up the credit above the window that was not used since the last call.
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
  void report_admitted(CallId call) const;
  bool fits(const Outgoing& message) const;
  Outgoing remove(Position position, bool is_admitted);
  std::size_t give_up_above_window(std::size_t level);

  struct Indexed {
    Position position;
    bool is_admitted;
  };

  const TransportContext& context_;
  const std::size_t window_;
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
