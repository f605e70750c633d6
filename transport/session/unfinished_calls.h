#pragma once

#include <cstdint>
#include <list>
#include <string>
#include <vector>

#include "serialization/frames/write_batch.h"
#include "transport/context.h"
#include "transport/flow/outbox_lane.h"

namespace rpcenv {

/// What a connection has left unsent or unanswered at its end. For one thread at a time.
class UnfinishedCalls {
 public:
  UnfinishedCalls(PeerId peer, RpcError why) : peer_(peer), why_(std::move(why)) {}

  void add(std::string_view lane, Outgoing message);
  void add(std::string_view lane, OutboxLane::Queue messages);
  /// An ask that was written, and so may have run.
  void add_unanswered(CallId ask) { unanswered_.push_back(ask); }
  /// Adds the sends that are whole in one frame of `batch`, unless that ends within its first `written` bytes. Reading
  /// them back here spares every other send the cost of a record. `opens_stream` says whether it is the first batch.
  void add_sends_in(WriteBatch& batch, std::size_t written, bool opens_stream);

  const RpcError& why() const { return why_; }
  bool empty() const { return lanes_.empty() && unanswered_.empty(); }
  /// Tells the listener of up to `slice_size` of them.
  void report_slice(TransportContext& context);

 private:
  struct Lane {
    std::string name;
    OutboxLane::Queue messages;
  };

  OutboxLane::Queue& queue_for(std::string_view lane);

  PeerId peer_;
  RpcError why_;
  std::list<Lane> lanes_;
  std::vector<CallId> unanswered_;
};

}  // namespace rpcenv
