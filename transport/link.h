#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include <rpcenv/peer.h>
#include <rpcenv/rpc_error.h>

#include "dispatcher/runtime/clock.h"
#include "serialization/frames/frames.h"
#include "serialization/message/body.h"

namespace rpcenv {

class IoLoop;
class StreamTable;

/// What a message is charged beyond its bytes, in credit and against every limit.
inline constexpr std::size_t message_overhead = 128;

/// The credit that each direction of a stream starts with.
inline constexpr std::size_t stream_window = std::size_t{16} << 10U;
/// More than any env grants, and far from overflow.
inline constexpr std::uint64_t max_credit = std::uint64_t{1} << 40U;

/// What an item, or a request with `headers`, is charged.
inline std::size_t cost_of(std::size_t size, const BodyPtr& headers = nullptr) {
  return size + message_overhead + (headers ? headers->size() : 0);
}

/// A request on its way out.
struct Outgoing {
  enum class Kind : std::uint8_t {
    send,           ///< Refused when its lane is full.
    accepted_send,  ///< Its sender was told that it is queued, so it can no longer be refused.
    waiting_send,   ///< Waits in line for room in the outbox, and `call` is then told.
    ask,
  };

  std::size_t cost() const { return cost_of(body->size(), headers); }

  BodyPtr body;
  BodyPtr headers = {};
  Kind kind = Kind::send;
  bool wait_for_peer = false;
  bool opens_stream = false;
  CallId call = 0;
  TimePoint deadline = never;
  /// The present time if its sender has just read it, which spares the outbox doing so. Zero once it has had to wait.
  TimePoint now = {};
  std::uint64_t after_reply = 0;  ///< The outbox sets it: the last small reply that must be written first.
};

/// Who writes to the socket. A caller with nothing else to do saves a wake-up by writing itself; any other leaves it
/// to the I/O thread, so that messages gather into batches.
enum class Flush : std::uint8_t { posted, now };

enum class Offer : std::uint8_t { taken, full, closed };

/// How a reply is treated on its way out.
enum class ReplyMode : std::uint8_t {
  droppable,     ///< It becomes `overloaded` if far too many replies wait for its asker.
  assured,       ///< It is never dropped: its handler started only because there was room.
  after_others,  ///< It follows every small reply that was made before it, whatever the endpoint.
};

/// How far a request had come when it was withdrawn.
enum class Stage : std::uint8_t { resolve, connect, handshake, outbox, reply };

/// Is told why nobody waits for an ask any more. It runs with no lock held.
using CancelWatcher = std::function<void(const RpcError& why)>;

/// Carries messages to one peer, or to this env itself. Any thread may call it.
class Link : public std::enable_shared_from_this<Link> {
 public:
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  const Peer& peer() const { return peer_; }
  /// The I/O loop that a blocked caller should run to read its reply. Null if the link has no real socket, or has more
  /// than a batch to write: the caller would then be writing other threads' messages when its reply came.
  std::shared_ptr<IoLoop> io_loop() const { return has_write_backlog_ ? nullptr : io_loop_.lock(); }
  void set_write_backlog(bool has_one) { has_write_backlog_.store(has_one, std::memory_order_relaxed); }
  /// The error for a "message", "reply" or "item" that is past the size limit of either env.
  std::optional<RpcError> check_size(std::string_view what, std::size_t size) const;

  /// Queues a request. Moves from `message` only if it is taken. Throws `too_large`.
  virtual Offer offer(std::string_view lane, Outgoing& message, Flush flush) = 0;
  /// Takes a request back, or tells its handler that it is cancelled.
  virtual Stage withdraw(std::string_view lane, CallId call) = 0;

  /// Answers an ask that came over this link. Each must be answered once, with a reply that has passed `check_size`.
  /// Returns the `overloaded` failure that was sent instead, or null.
  virtual BodyPtr reply(std::string_view lane, CallId call, BodyPtr body, Flush flush, ReplyMode mode) = 0;
  virtual bool is_cancelled(CallId call) const = 0;
  /// Calls `watcher` when such an ask is cancelled or the link ends, unless it is answered first. One for each ask.
  virtual void watch(CallId call, CancelWatcher watcher) = 0;

  /// Whether the unsent replies are over their limit. It takes no lock, so check it before `must_pause`.
  bool has_reply_backlog() const { return has_reply_backlog_.load(); }
  void set_reply_backlog(bool has_one) { has_reply_backlog_ = has_one; }
  /// Whether `lane` has replies in that backlog, and so is paused. If it is, `resume` is called when there is room,
  /// with no lock held.
  virtual bool must_pause(std::string_view /*lane*/, const std::function<void()>& /*resume*/) { return false; }

  /// This env's ends of the streams over this link.
  virtual StreamTable& streams() = 0;
  /// Never waits, since the stream's credit bounds what is queued.
  virtual void send_item(StreamEndId from, BodyPtr item, Flush flush) = 0;
  /// For credit and a stream's signals. The signal `abort` also drops the stream's unsent items.
  virtual void send_control(const Frame& frame) = 0;

 protected:
  Link(std::size_t size_limit, std::weak_ptr<IoLoop> io_loop) : own_limit_(size_limit), io_loop_(std::move(io_loop)) {}
  /// Before the link is used.
  void set_peer(Peer peer) { peer_ = std::move(peer); }

  std::size_t peer_limit_ = SIZE_MAX;

 private:
  const std::size_t own_limit_;
  const std::weak_ptr<IoLoop> io_loop_;
  Peer peer_;
  std::atomic<bool> has_write_backlog_ = false;
  std::atomic<bool> has_reply_backlog_ = false;
};

/// `what` is "message", "item" or "reply", and `whose` names the env with the limit.
RpcError too_large(std::string_view what, std::size_t size, std::size_t limit, std::string_view whose);

}  // namespace rpcenv
