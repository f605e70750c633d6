#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include <boost/unordered/unordered_flat_set.hpp>

#include "serialization/write_batch.h"
#include "transport/channel.h"
#include "transport/context.h"
#include "transport/open_calls.h"
#include "transport/outbox_lane.h"

namespace rpcenv {

/// Everything that one connection has yet to write, and the asks that are open on it in either direction.
///
/// Control frames and small messages go straight into the next batch. Other requests wait in their lanes, which take
/// turns with the large replies to fill each batch, a fragment at a time. Any thread may call it. `mutex_` guards the
/// members, and nothing is called under it.
class Outbox {
 public:
  /// The most that a reply may have and still pass large ones.
  static constexpr std::size_t small_message = std::size_t{64} << 10U;

  struct Load {
    std::size_t queued_bytes = 0;
    std::size_t unsent_reply_bytes = 0;
    std::size_t lanes_short_of_credit = 0;
    std::size_t awaited_replies = 0;
    std::uint64_t bytes_taken = 0;
    Duration credit_wait = {};
  };

  /// It begins with the magic bytes and `hello`, and with a flush under way.
  Outbox(TransportContext& context, std::weak_ptr<Channel> channel, const frames::Hello& hello);

  /// Before any request: the credit with which the peer lets each lane start.
  void set_window(std::size_t window);

  Offer offer(std::string_view name, Outgoing& message, Flush flush);
  Stage withdraw(std::string_view name, CallId call);
  void reply(CallId call, BodyPtr body, Flush flush);
  void send_control(const Frame& frame);

  /// These take note of what the peer sent.
  void add_credit(std::string_view name, std::size_t bytes);
  void cancel(CallId call);
  /// Opens the asks among `arrivals`, and clears the call of each reply that was not awaited.
  void note(std::span<Arrival> arrivals);

  bool awaits(CallId call) const;
  bool is_cancelled(CallId call) const;

  /// Swaps the next batch into `batch`, which has been written. False if there is none, which ends the flush.
  bool take(WriteBatch& batch);
  TimePoint last_taken() const;
  /// Whether the peer has left more unread than one that reads at all would.
  bool is_clogged() const;
  Load load() const;

  /// Returns to the peer the loans that have lain unused since the last call. True if some are still held.
  bool return_idle_loans();
  /// Gives back the memory that an idle connection does not need.
  void shrink();

  /// Ends with `farewell` once all that is queued has been written.
  void drain(const frames::Close& farewell);
  /// Ends now, with `farewell` if there is one. Whatever is unsent or unanswered fails with `why`.
  void close(const std::optional<frames::Close>& farewell, const RpcError& why);
  /// Whether it takes nothing more.
  bool is_closed() const { return closed_.load(); }

 private:
  // A message that is being written in fragments.
  struct Transfer {
    BodyPtr body;
    CallId call = 0;
    std::size_t offset = 0;
  };
  struct Lane : OutboxLane {
    using OutboxLane::OutboxLane;
    std::string_view name;
    Transfer transfer;
    bool has_turn = false;
    bool is_short = false;  // Of credit.
  };
  class Change;

  Lane& lane_named(std::string_view name);
  void reconsider(Lane& lane);
  void set_short(Lane& lane, bool is_short);
  void fill_batch(Change& change);
  void write_turn(Lane& lane, Change& change);
  void write_request(Lane& lane, Outgoing&& message, std::size_t room);
  void write_reply_turn();
  void write_fragment(std::string_view lane, Transfer& transfer);
  void write_control(const Frame& frame);
  std::size_t unsent_reply_bytes() const { return queued_reply_bytes_ + batched_reply_bytes_ + taken_reply_bytes_; }

  TransportContext& context_;
  const std::weak_ptr<Channel> channel_;
  mutable std::mutex mutex_;

  WriteBatch batch_;
  bool flushing_ = true;
  TimePoint last_taken_;
  std::uint64_t bytes_taken_ = 0;
  std::size_t batched_control_bytes_ = 0;
  std::optional<frames::Close> farewell_;
  std::atomic<bool> closed_ = false;

  std::size_t window_ = 0;
  std::unordered_map<std::string, Lane, TextHash, std::equal_to<>> lanes_;
  Lane* last_lane_ = nullptr;
  std::list<Lane*> turns_;  // Null is the turn of the large replies.
  std::unordered_set<Lane*> borrowers_;
  std::size_t short_lanes_ = 0;
  TimePoint short_since_;
  Duration credit_wait_ = {};  // Before `short_since_`.
  boost::unordered_flat_set<CallId> awaited_;

  OpenCalls open_calls_;
  std::list<Transfer> large_replies_;
  std::size_t queued_reply_bytes_ = 0;
  std::size_t batched_reply_bytes_ = 0;
  std::size_t taken_reply_bytes_ = 0;
};

}  // namespace rpcenv
