#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include <boost/unordered/unordered_flat_set.hpp>

#include "serialization/base/mutex.h"
#include "serialization/frames/write_batch.h"
#include "transport/channel.h"
#include "transport/context.h"
#include "transport/flow/item_queue.h"
#include "transport/flow/outbox_lane.h"
#include "transport/flow/reply_queue.h"
#include "transport/session/leftovers.h"

namespace rpcenv {

/// Everything that one connection has yet to write, and the asks that it has written and awaits replies to.
///
/// Control frames and small messages go straight into the next batch while it has room. Other requests wait in their
/// lanes, which take turns with the replies and items to fill each batch, a fragment at a time. Any thread may call it.
/// `mutex_` guards the members, and nothing is called under it.
class Outbox {
 public:
  struct Load {
    std::size_t queued_bytes = 0;
    std::size_t unsent_reply_bytes = 0;
    std::size_t lanes_short_of_credit = 0;
    std::size_t awaited_replies = 0;
    std::uint64_t bytes_taken = 0;
    Duration credit_wait = {};
  };

  /// It begins with the magic bytes and `hello`, and with a flush under way.
  Outbox(TransportContext& context, std::weak_ptr<Channel> channel, const frames::Hello& hello,
         std::shared_ptr<Budget> unsent_items);

  /// Before any request or reply. `self` is this object.
  void on_hello(const frames::Hello& hello, std::weak_ptr<Outbox> self);

  /// See `Link`.
  Offer offer(std::string_view name, Outgoing& message, Flush flush) noexcept;
  Stage withdraw(std::string_view name, CallId call) noexcept;
  BodyPtr reply(CallId call, BodyPtr body, Flush flush, ReplyMode mode) noexcept;
  void reply_when_room(CallId call, BodyPtr body, CallId ticket, Flush flush);
  bool withdraw_reply(CallId call);
  bool has_reply_backlog() const { return replies_.is_past_limit(); }
  bool hold(std::string_view name, const std::function<void()>& resume);
  void watch(CallId call, CancelWatcher watcher);
  void send_item(StreamEndId from, BodyPtr item, Flush flush) noexcept;
  void signal(const frames::Stream& signal) noexcept;
  void drop_items(StreamEndId from);
  void send_control(const Frame& frame) noexcept;

  /// These take note of what the peer sent.
  void add_credit(std::string_view name, std::size_t bytes);
  void cancel(CallId call);
  /// Opens the asks among `arrivals`, and clears the call of each reply that was not awaited.
  void note(std::span<Arrival> arrivals);

  bool awaits(CallId call) const;
  bool is_cancelled(CallId call) const;

  /// Swaps the next batch into `batch`, which has been written. False if there is none, which ends the flush.
  bool take(WriteBatch& batch);
  /// After `take`, with no lock held: tells those who waited for the room that it made.
  void announce();
  TimePoint last_taken() const;
  /// How many bytes have been put in batches so far, the next one included.
  std::uint64_t bytes_batched() const;
  /// Whether the peer has caused more control frames, and left them unread, than one that keeps the rules could.
  bool is_clogged() const;
  Load load() const;
  /// Rises while bytes of messages reach the peer, whose host has `delivered` bytes in all, or while it gives credit.
  std::uint64_t progress(std::uint64_t delivered) const;

  /// Returns to the peer the loans that have lain unused since the last call. True if some are still held.
  bool return_idle_loans();
  /// Gives back the memory that an idle connection does not need.
  void shrink();

  /// Takes no more requests, and tells the peer so. Those that are not yet whole in a batch go to `leftovers`.
  void end_requests(Leftovers& leftovers);
  /// Ends with `farewell` once all that is queued has been written.
  void drain(const frames::Close& farewell);
  /// Ends now or, if there is a `farewell`, with the small replies and then that. Whatever else is unsent or unanswered
  /// goes to `leftovers`.
  void close(const std::optional<frames::Close>& farewell, Leftovers& leftovers);
  /// The socket has closed, after `written` bytes in all. `batch` is the last that it took.
  void on_closed(WriteBatch& batch, std::uint64_t written, Leftovers& leftovers);
  /// Whether nothing more will be added to the next batch.
  bool has_finished() const { return has_finished_.load(); }

 private:
  // A message that is being written in fragments.
  struct Transfer {
    BodyPtr body;
    BodyPtr headers = {};
    CallId call = 0;
    std::size_t offset = 0;
  };
  struct Lane : OutboxLane {
    using OutboxLane::OutboxLane;
    std::string_view name;
    Transfer transfer;
    bool has_turn = false;
    bool is_short = false;  // Of credit.
    bool is_behind_replies = false;
    bool is_borrower = false;
  };
  // A send whose last fragment is in a batch that is not known to be written.
  struct Finishing {
    std::string lane;
    Outgoing send;
    std::uint64_t end;  // Among all the connection's bytes.
  };
  class Change;

  Lane& lane_named(std::string_view name);
  bool has_room() const { return batch_.size() < context_.options.batch_size; }
  bool has_replies_or_items() const { return !replies_.empty() || !items_.empty(); }
  bool can_begin(const Lane& lane) const { return lane.can_pop() && replies_.has_written(lane.front().after_reply); }
  void on_fewer_dead_letters(const std::string& name);
  void reconsider(Lane& lane);
  void ask_for_credit(Lane& lane);
  void set_short(Lane& lane, bool is_short);
  void fill_batch();
  void write_turn(Lane& lane);
  void write_request(Lane& lane, Outgoing&& message, std::size_t room);
  void write_reply_turn();
  void write_fragment(Lane& lane);
  void write_cancels();
  void write_control(const Frame& frame);
  void give_up_requests(Lane& lane, Leftovers& leftovers);

  TransportContext& context_;
  const std::weak_ptr<Channel> channel_;
  mutable Mutex mutex_;

  WriteBatch batch_;
  bool flushing_ = true;
  TimePoint last_taken_;
  std::uint64_t bytes_taken_ = 0;
  std::uint64_t messages_end_ = 0;  // Only control frames have been taken after this many bytes.
  std::uint64_t credits_received_ = 0;
  std::size_t batched_control_bytes_ = 0;
  ReplyQueue::News news_;
  std::atomic<bool> has_news_ = false;
  struct Farewell {
    CloseReason reason;
    std::string text;
  };
  std::optional<Farewell> farewell_;
  std::atomic<bool> closed_ = false;  // It takes nothing more.
  std::atomic<bool> has_finished_ = false;
  bool takes_requests_ = true;

  std::vector<Finishing> finishing_;

  std::weak_ptr<Outbox> self_;
  PeerId peer_{};
  std::size_t window_ = 0;
  std::unordered_map<std::string, Lane, TextHash, std::equal_to<>> lanes_;
  Lane* last_lane_ = nullptr;
  std::list<Lane*> turns_;  // Null is the turn of the replies and items.
  std::vector<Lane*> behind_replies_;
  std::vector<Lane*> borrowers_;
  std::size_t short_lanes_ = 0;
  TimePoint short_since_;
  Duration credit_wait_ = {};  // Before `short_since_`.
  boost::unordered_flat_set<CallId> awaited_;
  std::vector<CallId> cancels_;  // Those for which the batch had no room.

  ReplyQueue replies_;
  ItemQueue items_;
  bool replies_have_turn_ = false;
};

}  // namespace rpcenv
