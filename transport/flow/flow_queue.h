#pragma once

#include <cstdint>
#include <list>
#include <utility>
#include <variant>

#include <boost/intrusive/list.hpp>

#include "serialization/base/block_pool.h"
#include "serialization/frames/frame_encoder.h"
#include "serialization/frames/write_batch.h"
#include "transport/flow/budget.h"

namespace rpcenv {

/// Messages that go out in order on one connection: the requests or the replies of one lane, or the items of one
/// stream. A subclass says when the next may begin.
class Flow : public boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  using Head = std::variant<frames::Request, frames::Reply, frames::Item, frames::Stream>;
  struct Message {
    Head head;                 ///< Its first frame.
    BodyPtr body = {};         ///< Null for a stream's signal.
    std::uint64_t serial = 0;  ///< For the subclass.
    Reservation reservation = {};
  };

  Flow() = default;
  Flow(const Flow&) = delete;
  Flow& operator=(const Flow&) = delete;
  virtual ~Flow() = default;

  /// Is called before each frame. It may change `messages`, or write a small message itself. False ends the flow's
  /// turn.
  virtual bool prepare() = 0;
  /// The last frame of the first message is in the batch.
  virtual void on_written() = 0;
  /// The flow has left the queue. It may join again, or destroy itself.
  virtual void on_turn_end() = 0;

  std::list<Message, PoolAllocator<Message>> messages;
  std::size_t written = 0;  ///< The bytes of the first message that are in a batch.
};

/// Fills the write batches of one connection. Flows take turns, and a large message goes one fragment at a time, so no
/// flow delays the others for long. For one thread at a time.
class FlowQueue {
 public:
  explicit FlowQueue(std::size_t batch_size) : batch_size_(batch_size) {}

  bool empty() const { return turns_.empty(); }
  bool has_room() const { return batch.size() < batch_size_; }
  /// A turn ends once it has added this many bytes.
  std::size_t turn_size() const { return batch_size_ / 4; }

  /// Whether a message with nothing before it in its flow may skip the queue, and go to `write_whole`.
  bool fits_at_once(const Body& body) const { return body.size() <= turn_size() && has_room(); }
  void write_whole(const auto& head, const BodyPtr& body) {
    encode(head, body->size(), batch);
    batch.append(body, 0, body->size());
  }

  void add(Flow& flow, Flow::Message message) {
    flow.messages.push_back(std::move(message));
    schedule(flow);
  }
  void schedule(Flow& flow) {
    if (!flow.is_linked()) turns_.push_back(flow);
  }
  /// Removes the flow's first message. If part of it has been written, the peer is told to drop that.
  void abort_first(Flow& flow);
  /// Gives at least one turn, or messages that skip the queue could starve it.
  void fill_batch();

  WriteBatch batch;               ///< The next one.
  bool fragments_replies = true;  ///< False for a peer that needs each reply in one frame.

 private:
  void write_frame(Flow& flow);

  const std::size_t batch_size_;
  boost::intrusive::list<Flow, boost::intrusive::constant_time_size<false>> turns_;
};

}  // namespace rpcenv
