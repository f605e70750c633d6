#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "serialization/base/mutex.h"
#include "serialization/frames/frame_decoder.h"
#include "transport/context.h"
#include "transport/flow/budget.h"
#include "transport/session/item_run.h"
#include "transport/session/outbox.h"

namespace rpcenv {

/// Memory that the next bytes of a stream belong in, and its owner.
struct BodySpace {
  std::span<std::byte> bytes;
  BodyPtr owner;
};

/// Turns what one connection reads into whole messages and items, and enforces the peer's flow control. One thread
/// reads, and any may call `open` and `close`. Messages are delivered under `mutex_`, so none follows `close`.
class FrameReceiver {
 public:
  FrameReceiver(TransportContext& context, Link& link, Outbox& outbox, StreamTable& streams)
      : context_(context), link_(link), outbox_(outbox), streams_(streams), item_run_(streams) {}

  /// Lets messages through. Each keeps `peer_slot` until it has been handled, which may be long after the peer has
  /// gone.
  void open(std::shared_ptr<Reservation> peer_slot);
  /// Ignores all further bytes.
  void close();

  /// Consumes `input` up to the next frame that the session must handle, and delivers the messages before it.
  /// `already_placed` bytes were read into `body_space` first. Throws `RpcError` if the peer breaks the protocol.
  std::optional<Frame> read(ByteView& input, std::size_t already_placed, TimePoint time);
  BodySpace body_space() const;

  /// Whether credit has come since the last call.
  bool take_got_credit() { return std::exchange(got_credit_, false); }
  /// Sends the refunds that were too small to be worth a frame, and forgets idle lanes.
  void settle();
  /// Sends a credit of no bytes on each lane that waits for room in an inbox that is moving.
  void report_moving_inboxes();
  /// Rises while bytes of messages arrive.
  std::uint64_t progress() const;
  /// How many bytes this side has batched for the peer, and how many of those have reached it.
  struct Output {
    std::uint64_t batched;
    std::uint64_t delivered;
  };
  /// Finds a lane that has kept an unused extension, or half a message, for `patience`. Time counts only while the peer
  /// knew of the extension and was not busy sending other messages.
  std::optional<std::string> find_stalled_lane(TimePoint time, Duration patience, Output output);

 private:
  // A message whose bytes are still coming.
  struct Assembly {
    Arrival arrival;
    std::span<std::byte> space;
    std::size_t missing = 0;
    std::optional<StreamEndId> item_from = {};
    bool is_download = false;
  };
  struct Lane {
    std::shared_ptr<LaneAccount> account;
    Assembly assembly;
    TimePoint stalled_since = never;
    std::uint64_t credit_end = 0;  // The frame that gave it credit lies before this offset in our output.
    std::uint64_t granted = 0;     // The account's, when `credit_end` was set.
  };
  enum class State : std::uint8_t { greeting, open, closed };

  std::optional<Frame> read_frames(ByteView& input);
  bool handle(const Frame& frame);
  void begin_request(const frames::Request& request, std::size_t body_size);
  void begin_reply(const frames::Reply& reply, std::size_t body_size);
  void begin_preface(frames::Preface preface, std::size_t body_size);
  void begin_item(const frames::Item& item, std::size_t body_size);
  void on_signal(const frames::Stream& signal, std::size_t body_size);
  void continue_reply(CallId call, std::size_t bytes);
  void continue_with(Assembly& assembly, std::size_t bytes);
  void note_progress(const Assembly& assembly);
  void finish(Assembly& assembly);
  void begin(Assembly& assembly, std::uint64_t type, std::size_t size);
  void receive_into(Assembly& assembly, std::size_t bytes);
  void check_size(std::size_t size, const Assembly& assembly) const;
  Lane& lane_named(std::string_view name);
  void settle_lanes();
  void note_arrivals();
  void deliver();

  TransportContext& context_;
  Link& link_;
  Outbox& outbox_;
  StreamTable& streams_;
  mutable Mutex mutex_;
  State state_ = State::greeting;
  std::shared_ptr<Reservation> peer_slot_;

  FrameDecoder decoder_;
  bool in_body_ = false;
  Assembly* receiving_ = nullptr;  // Null in a body that is skipped.
  std::unordered_map<std::string, Lane, TextHash, std::equal_to<>> lanes_;
  Lane* last_lane_ = nullptr;
  std::unordered_map<CallId, Assembly> replies_;  // The awaited ones that are arriving in fragments.
  CallId last_fragmented_reply_ = 0;              // A fragment with no lane continues this one.
  Assembly whole_reply_;
  std::optional<Assembly> preface_;        // For the next request.
  std::map<StreamEndId, Assembly> items_;  // The large ones under way.
  Assembly whole_item_;
  ItemRun item_run_;
  std::vector<Arrival> arrivals_;
  std::size_t noted_ = 0;
  TimePoint time_;
  TimePoint last_transfer_;        // When part of a large message last came, which lanes behind it had to wait for.
  std::size_t message_bytes_ = 0;  // Of messages that have begun since then.
  bool got_credit_ = false;
  std::uint64_t progress_ = 0;
};

}  // namespace rpcenv
