#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <span>

#include "serialization/base/mutex.h"
#include "transport/context.h"
#include "transport/flow/credit_account.h"

namespace rpcenv {

/// What becomes of the items that are still at a stream's end when it fails.
enum class Items : std::uint8_t { kept, dropped };

/// The receiving half of a stream's end: the items that wait to be read, and the credit of their writer.
///
/// The window grows when the writer lacks credit, and either the reader has no item left or the asker's own write
/// waits. A reader that waits gets its next item even if stalled readers have used up the budget. Any thread may call
/// it.
class ItemReader {
 public:
  /// For a blocked thread, which takes its item at once.
  static constexpr std::uint64_t blocked_thread = UINT64_MAX;

  ItemReader(Stream& stream, TransportListener& listener) : stream_(stream), listener_(listener) {}
  ItemReader(const ItemReader&) = delete;
  ItemReader& operator=(const ItemReader&) = delete;

  /// At the asker's end the writer starts with credit. At the handler's it has none until `start`.
  void attach(std::shared_ptr<Link> link, StreamEndId id);
  void start();
  /// Whether the writer has sent an item, or has asked for room for one.
  bool has_heard() const { return credit_.spent() > 0 || was_asked_.load(); }

  // What the writer does, from one thread at a time. False if that breaks the rules.
  [[nodiscard]] bool charge(std::size_t cost);
  void push(std::span<BodyPtr> items);
  void want(std::size_t cost);
  [[nodiscard]] bool take_back(std::size_t bytes);
  /// It gives up an item, so no other may follow.
  void abort_item() { has_gap_ = true; }

  /// No more items come. Once those that are left have been read, `take` gives the end, or throws `error`.
  /// Only dropping the items changes an earlier end. An end inside an item is an error.
  void end(const std::optional<RpcError>& error, Items items);

  /// The next item, or null at the end. Nothing if it would have to wait.
  std::optional<BodyPtr> take();
  bool is_ready() const;
  /// The error that it has ended with.
  std::optional<RpcError> failure() const;
  bool has_clean_end() const;
  /// How many times `take` has given an item, or nothing once it has given the end.
  std::optional<std::uint64_t> reads() const;
  /// The listener hears that `ticket` is admitted, once `take` need not wait. Throws if another waits. `consumer` names
  /// whoever will take the item.
  void wait(CallId ticket, std::uint64_t consumer);
  void stop_waiting(CallId ticket);
  /// From now on items are thrown away, and if any is, the end is an error for `take`.
  void skip_the_rest();

  /// Whether a write of the asker's waits for credit. The handler may itself be waiting to write.
  void set_write_waits(bool waits);
  /// Tries again to give the writer the credit that it wants.
  void resume();
  /// Whether that write waits, and there is no room for the handler's next item.
  bool are_both_blocked() const;

 private:
  bool is_ready_locked() const { return !items_.empty() || has_ended_; }
  BodyPtr pop();
  void skip_if_told();
  bool is_want_unmet() const { return wanted_ > credit_.granted() && !has_ended_; }
  void serve_want();
  bool take_from_reserve(std::size_t bytes);
  void resize_to_fair_share(std::size_t least, std::size_t most);
  void refund();
  void wake_if_ready();

  Stream& stream_;
  TransportListener& listener_;
  // The thread that charges takes no lock.
  std::atomic<bool> was_asked_ = false;
  std::atomic<bool> has_started_ = false;
  std::atomic<bool> has_gap_ = false;

  CreditAccount credit_{stream_window};
  mutable Mutex mutex_;
  std::shared_ptr<Link> link_;
  StreamEndId id_;
  std::deque<BodyPtr> items_;
  std::size_t held_ = 0;       // The cost of `items_`.
  std::uint64_t arrived_ = 0;  // How much of the spent credit is in whole items.
  std::uint64_t reads_ = 0;
  std::uint64_t wanted_ = 0;  // What the granted credit must reach for the writer to go on. 0 unless it has run short.
  CallId waiting_ = 0;
  std::uint64_t consumer_ = 0;
  Reservation from_reserve_;
  bool write_waits_ = false;
  bool skips_ = false;
  bool has_skipped_ = false;
  bool has_ended_ = false;
  bool has_given_end_ = false;
  std::optional<RpcError> error_;
};

}  // namespace rpcenv
