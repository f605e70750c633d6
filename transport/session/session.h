#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "transport/channel.h"
#include "transport/context.h"
#include "transport/session/frame_receiver.h"
#include "transport/session/outbox.h"

namespace rpcenv {

class Session;

/// What a session leaves to the peer table, which knows the other sessions. A session calls it with no lock held.
class SessionOwner {
 public:
  /// The handshake's steps, as the peer takes them. A duplicate is a connection that the peer has no use for.
  virtual void on_hello(Session& session, Peer peer) = 0;
  virtual void on_join(Session& session, const frames::Join& join) = 0;
  virtual void on_use(Session& session) = 0;
  virtual void on_duplicate(Session& session) = 0;
  /// The peer is shutting down, and wants no more requests.
  virtual void on_leaving(Session& session) = 0;
  /// The session must end, unless it has already. See `Session::end`.
  virtual void end(Session& session, const std::optional<frames::Close>& close_frame, const RpcError& why) = 0;
  /// Its socket has closed, with these messages unwritten.
  virtual void on_closed(Session& session, UnfinishedCalls unwritten) = 0;

 protected:
  ~SessionOwner() = default;
};

/// One connection's life: its handshake, its liveness and its end. It owns no socket, thread or timer.
///
/// Its channel calls the first group of methods from one thread. It hands every decision to its owner, which calls
/// the second group under its own lock.
class Session final : public Link {
 public:
  Session(std::shared_ptr<TransportContext> context, SessionOwner& owner, std::uint64_t number,
          std::weak_ptr<Channel> channel, std::optional<RpcAddress> dialled, std::optional<RpcAddress> socket_address);

  /// Before any bytes: how the channel is protected.
  void secured(Security security, std::string subject);
  /// `already_placed` bytes were read into `body_space`, and `input` after them.
  void receive(ByteView input, std::size_t already_placed = 0);
  BodySpace body_space() const { return receiver_.body_space(); }
  /// From the thread that flushes. See `Outbox::take`.
  bool take(WriteBatch& batch) { return outbox_.take(batch); }
  Duration begin_hold(bool has_read) { return outbox_.begin_hold(has_read); }
  void end_hold() { outbox_.end_hold(); }
  /// Once this is true and `take` gives nothing, half-close and read to the end.
  bool has_written_all() const { return outbox_.has_finished(); }
  /// When `tick` is due. It changes only in `receive` and `tick`.
  TimePoint next_tick() const;
  /// Read the socket first: the silence may have been ours.
  void tick();
  /// The last call. `why` counts only if the session has not ended yet. The channel has written `written` bytes in all,
  /// and `batch` is the last that it took.
  void on_closed(const RpcError& why, WriteBatch& batch, std::uint64_t written);

  /// Rises with each session of its env.
  std::uint64_t number() const { return number_; }
  const std::optional<RpcAddress>& dialled() const { return dialled_; }
  bool has_peer() const { return state_ != State::greeting && peer().id != PeerId{}; }
  bool is_open() const { return state_ == State::open; }
  bool has_ended() const { return state_ == State::ended; }
  /// The peer's name or, before its Hello, its address.
  std::string describe() const;
  Outbox::Load load() const { return outbox_.load(); }
  std::uint64_t bytes_received() const { return bytes_received_; }
  Duration round_trip() const;
  /// Since its last byte.
  Duration silence() const;
  bool has_missed_ping() const;

  /// `peer_slot` counts the peer towards `spark.rpc.maxPeers`.
  void greet(Peer peer, std::shared_ptr<Reservation> peer_slot);

  /// Why the peer's last connection has ended, now that this one takes its place.
  RpcError end_of_predecessor() const;
  void open();

  /// Tells the peer that this env is shutting down, if it understands that.
  void say_leaving();
  /// Whether the peer has been told, and has not yet answered that its last request is sent.
  bool awaits_last_request() const { return awaits_last_request_ && !has_ended(); }
  /// Answers the peer's `leaving` frame. Returns the requests that will not be sent.
  [[nodiscard]] UnfinishedCalls end_requests();
  bool is_peer_leaving() const { return is_peer_leaving_; }
  /// Whether it has written this ask, and the reply has not come.
  bool awaits_reply(CallId call) const { return outbox_.awaits(call); }
  /// These rise while messages move, and not with pings.
  std::uint64_t output_progress() const;
  std::uint64_t input_progress() const { return receiver_.progress(); }
  void drain();
  /// The channel flushes `close_frame` if there is one, and otherwise closes at once.
  [[nodiscard]] UnfinishedCalls end(const std::optional<frames::Close>& close_frame, const RpcError& why);
  void abort();

  Offer offer(std::string_view lane, Outgoing& message, Flush flush) override;
  Stage withdraw(std::string_view lane, CallId call) override { return outbox_.withdraw(lane, call); }
  BodyPtr reply(std::string_view lane, CallId call, BodyPtr body, Flush flush, ReplyMode mode) override {
    return outbox_.reply(lane, call, std::move(body), flush, mode);
  }
  bool is_cancelled(CallId call) const override { return outbox_.is_cancelled(call); }
  void watch(CallId call, CancelWatcher watcher) override { outbox_.watch(call, std::move(watcher)); }
  bool must_pause(std::string_view lane, const std::function<void()>& resume) override {
    return outbox_.must_pause(lane, resume);
  }
  StreamTable& streams() override { return streams_; }
  void send_item(StreamEndId from, BodyPtr item, Flush flush) override {
    outbox_.send_item(from, std::move(item), flush);
  }
  void send_control(const Frame& frame) override { outbox_.send_control(frame); }

 private:
  enum class State : std::uint8_t { greeting, joining, open, ended };

  void handle(const Frame& frame);
  void on_hello(const frames::Hello& hello);
  void on_close(const frames::Close& close);
  std::optional<std::string> find_fault(TimePoint time);
  void keep_alive(TimePoint time);
  void fail(const RpcError& fault);
  void lose(const std::string& cause);

  const std::shared_ptr<TransportContext> context_;
  SessionOwner& owner_;
  const std::uint64_t number_;
  const std::weak_ptr<Channel> channel_;
  const std::optional<RpcAddress> dialled_;
  StreamTable streams_;
  Outbox outbox_;
  FrameReceiver receiver_;
  std::atomic<State> state_ = State::greeting;
  std::optional<RpcError> why_ended_;  // Set before the state says so.
  std::atomic<bool> awaits_last_request_ = false;
  std::atomic<bool> is_peer_leaving_ = false;

  // Set before the session opens.
  detail::PeerFacts facts_;
  bool answers_leaving_ = false;
  std::optional<std::string> disconnect_notice_;
  Duration ping_interval_ = {};
  std::shared_ptr<Reservation> peer_slot_;

  // The channel's thread only.
  std::atomic<std::uint64_t> bytes_received_ = 0;  // Any may read these two.
  std::atomic<TimePoint> last_heard_;
  TimePoint handshake_deadline_;
  TimePoint silent_since_;  // Later than that, after a pause of this process.
  TimePoint next_ping_ = never;
  TimePoint next_review_ = never;
  TimePoint next_credit_return_ = never;
  TimePoint next_inbox_report_ = never;
  std::uint64_t delivered_ = 0;          // At the last review.
  TimePoint undelivered_since_ = never;  // Since when more has waited, and that has not risen.
};

}  // namespace rpcenv
