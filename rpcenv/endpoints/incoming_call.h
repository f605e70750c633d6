#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include <rpcenv/rpc_call_context.h>

#include "rpcenv/calls/accepted_work.h"
#include "rpcenv/stats/handler_meter.h"
#include "transport/link.h"

namespace rpcenv::detail {

class Cancellation;
class HandlerEnd;
class HostedEndpoint;
struct Reception;

/// One ask at the end that answers it. It is answered exactly once: at the latest when it is destroyed.
/// Any thread may call it.
class IncomingCall final : public AcceptedWork::OpenCall {
 public:
  /// `reception` may be null.
  IncomingCall(std::shared_ptr<HostedEndpoint> endpoint, Link& link, CallId id, TimePoint deadline,
               std::shared_ptr<Reception> reception, const HandlerMeter::Turn& turn)
      : endpoint_(std::move(endpoint)),
        link_(link.shared_from_this()),
        id_(id),
        deadline_(deadline),
        reception_(std::move(reception)),
        metered_(turn, link.peer()) {}
  IncomingCall(const IncomingCall&) = delete;
  IncomingCall& operator=(const IncomingCall&) = delete;
  ~IncomingCall();

  /// For the library's own endpoints, which fail with any code.
  static IncomingCall& of(const AnyCallContext& context) { return *context.call_; }

  /// Before its handler runs. False if it cannot be, and has failed.
  bool accept_stream(std::uint64_t input_type, bool is_progress);
  /// Null unless it is a stream.
  const std::shared_ptr<HandlerEnd>& stream() const { return stream_; }

  void set_mode(ReplyMode mode) { mode_.store(mode, std::memory_order_relaxed); }
  /// Its handler has returned, or is a coroutine. From here until its answer, statistics list it as open.
  void outlive_handler();
  /// Its handler has ended, coroutine and all. The endpoint's stop waits for its answer, while the asker does.
  static void await_answer(const std::shared_ptr<IncomingCall>& call, bool is_progress);
  void answer(BodyPtr reply);
  void fail(const RpcError& error);

  /// Starts a reply that waits for room. False if there is nothing to wait for.
  static bool answer_when_room(const std::shared_ptr<IncomingCall>& call, const BodyPtr& reply, CallId ticket);

  HostedEndpoint& endpoint() const { return *endpoint_; }
  const Peer& sender() const { return link_->peer(); }
  Duration time_left() const;
  TimePoint deadline() const { return deadline_; }
  const Headers& headers() const;
  bool is_cancelled() const;
  /// Whether its `cancellation` has fired, and so has ended work that was done for it.
  bool has_passed_on_cancel() const;
  /// Made on first use. It fires unless the ask is answered first.
  std::shared_ptr<Cancellation> cancellation();
  void on_cancel(std::function<void()> function);

 private:
  static constexpr std::uint64_t not_awaited = UINT64_MAX;

  void on_stopping() override;
  void on_given_up() override { end_wait(); }
  void end_wait();
  bool begin_answer(const Body& reply);
  void tell_interceptors(const BodyPtr& reply) const;
  void watch_deadline();

  const std::shared_ptr<HostedEndpoint> endpoint_;
  const std::shared_ptr<Link> link_;
  const CallId id_;
  const TimePoint deadline_;
  const std::shared_ptr<Reception> reception_;
  HandlerMeter::Call metered_;
  std::shared_ptr<HandlerEnd> stream_;
  std::atomic<ReplyMode> mode_ = ReplyMode::droppable;
  std::atomic<bool> answered_ = false;
  std::atomic<bool> is_watched_ = false;  // Then `cancellation_` is set.
  std::atomic<bool> has_timer_ = false;
  std::once_flag watching_;
  std::shared_ptr<Cancellation> cancellation_;
  std::atomic<CallId> timer_ = 0;
  std::atomic<std::uint64_t> wait_ = 0;  // Its number among the endpoint's open calls.
};

}  // namespace rpcenv::detail
