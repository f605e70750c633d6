#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>

#include "rpcenv/calls/call_context.h"
#include "rpcenv/streams/stream_end.h"

namespace rpcenv::detail {

/// The end of a stream that answers its ask, once, behind the items that it has written. Any thread may call it.
class HandlerEnd final : public StreamEnd, public EndpointWork {
 public:
  /// `context` may be null.
  HandlerEnd(Caller& home, Link& link, std::string lane, CallId call, std::uint64_t input_type,
             std::shared_ptr<CallContext> context);

  /// From now until its answer it delays the stop of `endpoint`. Throws why it cannot be accepted.
  void accept(EndpointState& endpoint, bool is_progress);
  /// `reply` may be a failure.
  void answer(BodyPtr reply, ReplyMode mode);

  RpcError describe(const RpcError& why) const override {
    return why.within("stream from " + to_string(link_->peer()));
  }

  std::stop_source cancellation;  ///< It is requested if the stream is aborted before its answer.

 private:
  void answer_after_items(BodyPtr reply, ReplyMode mode);
  void before_abort() override;
  void on_aborted() override { answer_after_items(nullptr, ReplyMode::assured); }
  void on_stop_step(StopStep step) override;

  const std::shared_ptr<Link> link_;
  const std::string lane_;
  const CallId call_;
  const std::shared_ptr<CallContext> context_;
  std::atomic<bool> is_answered_ = false;
};

}  // namespace rpcenv::detail
