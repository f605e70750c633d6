#pragma once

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

class IoRole;
class StreamTable;

/// What a message is charged beyond its bytes, in credit and against every limit.
inline constexpr std::size_t message_overhead = 128;

/// The credit that each direction of a stream starts with.
inline constexpr std::size_t stream_window = std::size_t{16} << 10U;
/// More than any env lends, and far from overflow.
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
  assured,       ///< It never does. For a handler that was let start because there was room.
  after_others,  ///< It follows every small reply that was made before it, whatever the endpoint.
};

/// How far a request had come when it was withdrawn.
enum class Stage : std::uint8_t { resolve, connect, handshake, outbox, reply };

/// Is told why nobody waits for an ask any more, perhaps under the transport's locks.
using CancelWatcher = std::function<void(const RpcError& why)>;

/// The way to one peer, or to this env itself. Any thread may call it.
class Link : public std::enable_shared_from_this<Link> {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  virtual const Peer& peer() const = 0;
  /// The role that reads what comes over it. Null if it has no real socket.
  virtual std::shared_ptr<IoRole> role() const { return nullptr; }

  /// Moves from `message` only if it is taken. Throws `too_large` if it is past the peer's limit.
  virtual Offer offer(std::string_view lane, Outgoing& message, Flush flush) = 0;
  /// Takes a request back, or tells its handler that nobody waits for it any more.
  virtual Stage withdraw(std::string_view lane, CallId call) = 0;

  /// When part of a reply of this type last came, counting from the first call that names the type.
  virtual TimePoint last_reply_bytes(std::uint64_t /*type*/) { return {}; }

  /// Why either env's limit forbids a reply or an item of this size. `what` says which it is.
  virtual std::optional<RpcError> check_size(std::string_view what, std::size_t size) const = 0;
  /// Answers an ask that came over this link, with a reply that has passed `check_size`. Every such ask is answered,
  /// once. Returns the `overloaded` failure that has taken its place, or null.
  virtual BodyPtr reply(CallId call, BodyPtr body, Flush flush, ReplyMode mode = ReplyMode::droppable) = 0;
  /// Answers such an ask once there is room for the reply. The listener then hears that `ticket` is admitted, or else
  /// is undelivered.
  virtual void reply_when_room(CallId call, BodyPtr body, CallId ticket, Flush flush) = 0;
  /// Takes back a reply that still waits for room, which leaves its ask to be answered. False if it is too late.
  virtual bool withdraw_reply(CallId /*call*/) { return false; }
  /// Whether any replies are past their limit. It takes no lock, so ask it before `hold`.
  virtual bool has_reply_backlog() const { return false; }
  /// Whether `lane` has replies in that backlog, so that its asks must wait. If so, `resume` is called once they need
  /// not, from any thread and perhaps under the transport's locks.
  virtual bool hold(std::string_view /*lane*/, const std::function<void()>& /*resume*/) { return false; }
  virtual bool is_cancelled(CallId call) const = 0;
  /// Calls `watcher` once such an ask is cancelled or the link ends, unless it is answered first. One for each ask.
  virtual void watch(CallId call, CancelWatcher watcher) = 0;
  /// Lets the far end send `bytes` more on `lane`.
  virtual void grant(std::string_view lane, std::size_t bytes) noexcept = 0;

  /// The ends that this env has of the streams over this link.
  virtual StreamTable& streams() = 0;
  /// Never waits: the stream's credit bounds what is queued. The reply to the stream's call follows its items.
  virtual void send_item(StreamEndId from, BodyPtr item, Flush flush) = 0;
  virtual void signal(const frames::Stream& signal) = 0;
  /// Takes back the items that are not yet written.
  virtual void drop_items(StreamEndId /*from*/) {}
};

/// What a `CancelWatcher` is told of an ask that was withdrawn.
RpcError cancelled_by_asker();
/// `what` is "message", "item" or "reply", and `whose` names the env with the limit.
RpcError too_large(std::string_view what, std::size_t size, std::size_t limit, std::string_view whose);

}  // namespace rpcenv
