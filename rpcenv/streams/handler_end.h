#pragma once

#include <atomic>
#include <map>
#include <memory>

#include "rpcenv/calls/cancellation.h"
#include "rpcenv/calls/interception.h"
#include "rpcenv/streams/stream_end.h"

namespace rpcenv::detail {

/// The streams that one endpoint has accepted and not yet answered, so that its stop can end them. Any thread may call
/// it.
class OpenStreams {
 public:
  /// Returns what `remove` takes. Throws `endpoint_stopped` after `stop`.
  std::uint64_t add(std::weak_ptr<Stream> stream);
  void remove(std::uint64_t number);
  void stop();

 private:
  Mutex mutex_;
  std::map<std::uint64_t, std::weak_ptr<Stream>> streams_;
  std::uint64_t last_number_ = 0;
  bool has_stopped_ = false;
};

/// The end of a stream that answers its ask, once, behind the items that it has written. Any thread may call it.
class HandlerEnd final : public StreamEnd {
 public:
  /// `interception` may be null.
  HandlerEnd(std::shared_ptr<Caller> user, Link& link, CallId call, std::uint64_t input_type,
             std::shared_ptr<Interception> interception);

  /// Throws why it cannot.
  void accept(std::shared_ptr<OpenStreams> of_endpoint);
  /// `reply` may be a failure.
  void answer(BodyPtr reply);
  /// It fires when the stream is aborted, for any reason.
  std::shared_ptr<Cancellation> cancellation() { return cancellation_; }

 private:
  std::shared_ptr<HandlerEnd> share() { return std::static_pointer_cast<HandlerEnd>(shared_from_this()); }
  void answer_after_items(BodyPtr reply);
  void send_answer(BodyPtr reply);

  RpcError describe(const RpcError& why) const override;
  void before_abort() override { cancellation_->fire(); }
  void on_aborted() override { answer_after_items(nullptr); }

  const std::shared_ptr<Link> link_;
  const CallId call_;
  const std::shared_ptr<Interception> interception_;
  const std::shared_ptr<Cancellation> cancellation_ = std::make_shared<Cancellation>();
  std::shared_ptr<OpenStreams> open_streams_;
  std::atomic<std::uint64_t> number_ = 0;
};

}  // namespace rpcenv::detail
