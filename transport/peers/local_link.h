#pragma once

#include <memory>

#include "serialization/base/mutex.h"
#include "transport/context.h"
#include "transport/flow/open_calls.h"
#include "transport/flow/outbox_lane.h"
#include "transport/flow/stream_table.h"

namespace rpcenv {

/// The way from this env to one of its own lanes: the same credit as a peer gets, with no socket and no frames.
/// Messages are handed over under `mutex_`, which keeps their order. A refusal comes straight back as a reply, so the
/// mutex is recursive.
class LocalLink final : public Link {
 public:
  LocalLink(std::shared_ptr<TransportContext> context, Peer self, std::string_view lane);

  /// How many requests wait for room in the inbox.
  std::size_t queued_requests() const;

  Offer offer(std::string_view lane, Outgoing& message, Flush flush) noexcept override;
  Stage withdraw(std::string_view lane, CallId call) override;
  BodyPtr reply(std::string_view lane, CallId call, BodyPtr body, Flush flush, ReplyMode mode) noexcept override;
  bool is_cancelled(CallId call) const override;
  void watch(CallId call, CancelWatcher watcher) override;
  StreamTable& streams() override { return streams_; }
  void send_item(StreamEndId from, BodyPtr item, Flush flush) override;
  void send_control(const Frame& frame) override;

 private:
  void pump();
  void hand_over(Outgoing message);

  const std::shared_ptr<TransportContext> context_;
  LaneAccount account_;
  mutable RecursiveMutex mutex_;
  OutboxLane lane_;
  OpenCalls open_calls_;
  StreamTable streams_{*context_, *this};
  std::shared_ptr<Link> while_queued_;  // This link, so that queued messages outlive their refs.
};

}  // namespace rpcenv
