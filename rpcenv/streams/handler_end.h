#pragma once

#include <atomic>
#include <memory>

#include "rpcenv/calls/cancellation.h"
#include "rpcenv/calls/interception.h"
#include "rpcenv/streams/stream_end.h"

namespace rpcenv::detail {

/// The end of a stream that answers its ask, once, behind the items that it has written. Any thread may call it.
class HandlerEnd final : public StreamEnd, public AcceptedWork::OpenCall {
 public:
  /// `interception` may be null.
  HandlerEnd(std::shared_ptr<Caller> user, Link& link, std::string lane, CallId call, std::uint64_t input_type,
             std::shared_ptr<Interception> interception);

  /// Until its answer it is a piece of `work`. Throws why it cannot be accepted.
  void accept(std::shared_ptr<AcceptedWork> work, bool is_progress);
  /// `reply` may be a failure.
  void answer(BodyPtr reply, ReplyMode mode);
  /// It fires when the stream is aborted, for any reason.
  std::shared_ptr<Cancellation> cancellation() { return cancellation_; }

 private:
  std::shared_ptr<HandlerEnd> share() { return std::static_pointer_cast<HandlerEnd>(shared_from_this()); }
  void answer_after_items(BodyPtr reply, ReplyMode mode);
  void send_answer(BodyPtr reply, ReplyMode mode);

  RpcError describe(const RpcError& why) const override;
  void before_abort() override { cancellation_->fire(); }
  void on_aborted() override { answer_after_items(nullptr, ReplyMode::assured); }
  void on_given_up() override;

  const std::shared_ptr<Link> link_;
  const std::string lane_;
  const CallId call_;
  const std::shared_ptr<Interception> interception_;
  const std::shared_ptr<Cancellation> cancellation_ = std::make_shared<Cancellation>();
  std::shared_ptr<AcceptedWork> work_;
  std::atomic<std::uint64_t> number_ = 0;
  std::atomic<bool> is_answered_ = false;
};

}  // namespace rpcenv::detail
