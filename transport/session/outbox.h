#pragma once

#include <cstddef>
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
#include "transport/flow/cork.h"
#include "transport/flow/outbox_lane.h"
#include "transport/flow/reply_flows.h"
#include "transport/session/unfinished_calls.h"

namespace rpcenv {

/// Everything that one connection has yet to write, and the asks that are open on it in both directions.
///
/// Control frames and small messages go straight into the next batch while it has room. All else waits in a flow.
/// Any thread may call it.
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
  Outbox(TransportContext& context, Link& link, std::weak_ptr<Channel> channel, const frames::Hello& hello);

  /// Before any request or reply.
  void on_hello(const frames::Hello& hello);

  /// See `Link`.
  Offer offer(std::string_view name, Outgoing& message, Flush flush) noexcept;
  Stage withdraw(std::string_view name, CallId call) noexcept;  // NOLINT(bugprone-exception-escape)
  BodyPtr reply(std::string_view name, CallId call, BodyPtr body, Flush flush, ReplyMode mode) noexcept;
  bool must_pause(std::string_view name, const std::function<void()>& resume);
  void watch(CallId call, CancelWatcher watcher);
  void send_item(StreamEndId from, BodyPtr item, Flush flush) noexcept;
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
  /// See `Cork`. The channel must end a hold after the time that it is given.
  Duration begin_hold(bool has_read);
  void end_hold();

  TimePoint last_taken() const;
  /// How many bytes have been put in batches so far, the next one included.
  std::uint64_t bytes_batched() const;
  /// Whether the peer has caused more control frames, and left them unread, than one that keeps the rules could.
  bool is_clogged() const;
  Load load() const;
  /// Rises while bytes of messages reach the peer, whose host has `delivered` bytes in all, or while it gives credit.
  std::uint64_t progress(std::uint64_t delivered) const;

  /// Returns to the peer the extensions that were not used since the last call. True if some remain.
  bool return_unused_credit();
  /// Gives back the memory that an idle connection does not need.
  void shrink();

  /// Takes no more requests, and tells the peer so. Those that are not yet whole in a batch go to `unfinished`.
  void end_requests(UnfinishedCalls& unfinished);
  /// Ends with `close_frame` once all that is queued has been written.
  void drain(const frames::Close& close_frame);
  /// Ends now or, if there is a `close_frame`, with the small replies and then that. Whatever else is unsent or
  /// unanswered goes to `unfinished`.
  void close(const std::optional<frames::Close>& close_frame, UnfinishedCalls& unfinished);
  /// The socket has closed, after `written` bytes in all. `batch` is the last that it took.
  void on_closed(WriteBatch& batch, std::uint64_t written, UnfinishedCalls& unfinished);
  /// Whether nothing more will be added to the next batch.
  bool has_finished() const { return has_finished_.load(); }

 private:
  // The requests to one endpoint. The first that has credit moves from `waiting` into the flow.
  struct Lane final : Flow {
    Lane(Outbox& owner, std::shared_ptr<Budget> dead_letters)
        : outbox(owner), waiting(owner.context_, owner.window_, std::move(dead_letters)) {}
    bool prepare() override;
    void on_written() override;
    void on_turn_end() override { outbox.reconsider(*this); }
    CallId current_call() const { return std::get<frames::Request>(messages.front().head).call; }
    Outgoing take_current();

    Outbox& outbox;
    OutboxLane waiting;
    std::string_view name;
    BodyPtr headers;  // Of the request in the flow.
    bool lacks_credit = false;
    bool has_extension = false;
  };
  // A send whose last fragment is in a batch that is not known to be written.
  struct Finishing {
    std::string lane;
    Outgoing send;
    std::uint64_t end;  // Among all the connection's bytes.
  };
  class Change;

  Lane& lane_named(std::string_view name);
  void on_fewer_dead_letters(const std::string& name);
  void reconsider(Lane& lane);
  void ask_for_credit(Lane& lane);
  void set_lacks_credit(Lane& lane, bool lacks_credit);
  frames::Request begin_request(const Lane& lane, const Outgoing& message);
  bool must_write() const;
  void resume_paused();
  void write_control(const Frame& frame);
  void give_up_requests(Lane& lane, UnfinishedCalls& unfinished);

  TransportContext& context_;
  Link& link_;
  const std::weak_ptr<Channel> channel_;
  mutable Mutex mutex_;

  FlowQueue queue_;
  Cork cork_;
  bool flushing_ = true;
  TimePoint last_taken_;
  std::uint64_t bytes_taken_ = 0;
  std::uint64_t messages_end_ = 0;  // Only control frames have been taken after this many bytes.
  std::uint64_t credits_received_ = 0;
  std::size_t batched_control_bytes_ = 0;

  struct CloseFrame {
    CloseReason reason;
    std::string text;
  };
  std::optional<CloseFrame> close_frame_;
  std::atomic<bool> closed_ = false;  // It takes nothing more.
  std::atomic<bool> has_finished_ = false;
  bool takes_requests_ = true;

  std::vector<Finishing> finishing_;

  std::size_t window_ = 0;
  std::unordered_map<std::string, Lane, TextHash, std::equal_to<>> lanes_;
  Lane* last_lane_ = nullptr;
  std::vector<Lane*> extended_;  // Those with credit above their window.
  std::size_t short_lanes_ = 0;
  TimePoint short_since_;
  Duration credit_wait_ = {};  // Before `short_since_`.
  boost::unordered_flat_set<CallId> awaited_;
  std::vector<CallId> cancels_;  // Those for which the batch had no room.

  OpenCalls open_calls_;
  ReplyFlows replies_;
};

}  // namespace rpcenv
