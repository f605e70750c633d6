#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <string>
#include <unordered_map>
#include <vector>

#include "serialization/base/text.h"
#include "serialization/frames/write_batch.h"
#include "transport/flow/open_calls.h"
#include "transport/link.h"

namespace rpcenv {

/// The asks that came over one connection, from their arrival until their replies are in a write batch.
///
/// Replies queue by lane, and the lanes take turns. Small and large replies are counted apart: while a count is past
/// the limit, the lanes that have such replies waiting are *held*. For one thread at a time, except where it says so.
class ReplyQueue {
 public:
  /// The most that a reply may have and still pass large ones.
  static constexpr std::size_t small_reply = std::size_t{64} << 10U;
  /// Past this many times the limit, a droppable reply of a held lane becomes `overloaded`.
  static constexpr std::size_t overload_factor = 8;

  /// What others must be told, once the caller holds no lock.
  struct News {
    std::vector<CallId> admitted;   ///< Tickets of requests and replies that waited for room, and have it.
    std::vector<CallId> abandoned;  ///< Tickets of replies that waited for room, and that nobody wants any more.
    std::vector<std::function<void()>> callbacks;  ///< Of holds that are lifted, and of asks that are cancelled.

    bool empty() const { return admitted.empty() && abandoned.empty() && callbacks.empty(); }
  };

  /// It writes to `batch`, which is full at `batch_size`, and adds to `news`.
  ReplyQueue(std::size_t limit, std::size_t batch_size, WriteBatch& batch, News& news)
      : limit_(limit), batch_size_(batch_size), batch_(batch), news_(news) {}
  ReplyQueue(const ReplyQueue&) = delete;
  ReplyQueue& operator=(const ReplyQueue&) = delete;

  /// Without this, each large reply goes in one frame.
  void allow_interleaving() { may_interleave_ = true; }

  void open(CallId call, std::string_view name);
  void cancel(CallId call);
  void watch(CallId call, CancelWatcher watcher);
  bool is_cancelled(CallId call) const { return calls_.is_cancelled(call); }

  /// See `Link`.
  BodyPtr add(CallId call, BodyPtr body, ReplyMode mode);
  void add_when_room(CallId call, BodyPtr body, CallId ticket);
  bool withdraw(CallId call);
  bool hold(std::string_view name, const std::function<void()>& resume);

  /// The failure that takes the place of a droppable `reply` while `unsent` bytes of replies wait, or null if it may
  /// stay.
  BodyPtr failure_past_limit(const Body& reply, std::size_t unsent) const;

  /// Any thread may call these two.
  bool any_cancelled() const { return calls_.any_cancelled(); }
  bool is_past_limit() const { return is_past_limit_.load(); }

  bool empty() const { return turns_.empty(); }
  /// Writes for the next lane, unless it is empty.
  void write_turn();
  void on_batch_taken() { taken_bytes_ = std::exchange(batched_bytes_, 0); }
  std::size_t unsent_bytes() const { return bytes_[small] + bytes_[large] + batched_bytes_ + taken_bytes_; }

  /// A mark for the small replies that are queued now, or 0 if there are none, and whether all those are written.
  std::uint64_t mark() const { return small_.empty() ? 0 : small_.back().serial; }
  bool has_written(std::uint64_t mark) const { return small_.empty() || small_.front().serial > mark; }

  /// Drops the large replies, and the small ones too unless `keeps_small`, lifts every hold, and tells the watchers
  /// `why`. Returns the tickets of the replies that waited for room.
  std::vector<CallId> close(bool keeps_small, const RpcError& why);
  /// Gives back the memory that an idle connection does not need.
  void shrink();

 private:
  enum Size : std::uint8_t { small, large };
  struct Lane;
  struct Reply {
    CallId call;
    BodyPtr body;
    std::uint64_t serial = 0;  // Rises with each reply. While it waits for room, this is its ticket instead.
    Lane* lane = nullptr;      // Null for one that follows all others.
  };
  using Replies = std::list<Reply>;
  struct Lane {
    std::list<Replies::iterator> small;
    Replies large;
    std::size_t written = 0;  // Of the first large reply.
    std::array<std::size_t, 2> bytes{};
    std::array<Replies, 2> without_room;
    std::vector<std::function<void()>> resumers;
    std::size_t open_calls = 0;
    bool has_turn = false;
    bool is_blocked = false;  // It is in `blocked_`.
  };
  struct Note {
    Lane* lane;
    bool is_answered = false;
  };

  static Size size_of(const Body& body) { return body.size() <= small_reply ? small : large; }
  Lane& lane_named(std::string_view name);
  Lane* begin_answer(CallId call);
  bool is_past(const Lane& lane, Size size, std::size_t limit) const {
    return bytes_[size] > limit && lane.bytes[size] > 0;
  }
  bool is_held(const Lane& lane) const { return is_past(lane, small, limit_) || is_past(lane, large, limit_); }
  void enqueue(Lane& lane, Reply reply, ReplyMode mode);
  void add_bytes(Lane* lane, Size size, std::ptrdiff_t bytes);
  void block(Lane& lane);
  void unblock();
  void write_small(Replies::iterator reply);
  void write_large(Lane& lane);
  void write_whole(CallId call, const BodyPtr& body);
  void end(CallId call);
  void tell(CancelWatcher watcher, const RpcError& why);

  const std::size_t limit_;
  const std::size_t batch_size_;
  WriteBatch& batch_;
  News& news_;
  bool may_interleave_ = false;
  std::optional<RpcError> why_closed_;

  OpenCalls<Note> calls_;
  std::unordered_map<std::string, Lane, TextHash, std::equal_to<>> lanes_;
  decltype(lanes_)::value_type* last_lane_ = nullptr;
  std::size_t shrink_at_ = 0;

  Replies small_;  // Of all lanes, oldest first.
  std::uint64_t last_serial_ = 0;
  std::list<Lane*> turns_;
  std::vector<Lane*> blocked_;  // Lanes at which something waits for room.
  std::unordered_map<CallId, Replies::iterator> without_room_;

  std::array<std::size_t, 2> bytes_{};
  std::atomic<bool> is_past_limit_ = false;
  std::size_t batched_bytes_ = 0;
  std::size_t taken_bytes_ = 0;
};

}  // namespace rpcenv
