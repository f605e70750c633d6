#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <utility>

#include <rpcenv/rpc_call_context.h>

#include "rpcenv/calls/call_context.h"
#include "rpcenv/calls/operation.h"
#include "rpcenv/stats/handler_meter.h"
#include "transport/context.h"

namespace rpcenv::detail {

class HandlerEnd;
class HostedEndpoint;

/// One ask at the end that answers it. It is answered exactly once: at the latest when it is destroyed.
/// Any thread may call it.
class IncomingCall final : public EndpointWork, public std::enable_shared_from_this<IncomingCall> {
 public:
  /// `context` may be null.
  IncomingCall(std::shared_ptr<HostedEndpoint> endpoint, const Arrival& request, std::shared_ptr<CallContext> context,
               const HandlerMeter::Turn& turn)
      : endpoint_(std::move(endpoint)),
        link_(request.credit.link().shared_from_this()),
        id_(request.call),
        deadline_(request.deadline),
        context_(std::move(context)),
        metered_(turn, link_->peer()) {}
  IncomingCall(const IncomingCall&) = delete;
  IncomingCall& operator=(const IncomingCall&) = delete;
  ~IncomingCall();  // NOLINT(bugprone-exception-escape)

  /// For the library's own endpoints, which fail with any code.
  static IncomingCall& of(const AnyCallContext& context) { return *context.call_; }

  /// Before its handler runs. False if the stream cannot be accepted, and has failed.
  bool accept_stream(std::uint64_t input_type, bool is_progress);
  /// Null unless it is a stream.
  const std::shared_ptr<HandlerEnd>& stream() const { return stream_; }

  void set_mode(ReplyMode mode) { mode_.store(mode, std::memory_order_relaxed); }
  /// Its handler has returned or suspended. Until its answer, statistics list it as open.
  void outlive_handler();
  /// Its handler has ended, also if it is a coroutine. The endpoint's stop now waits for the answer, while the asker
  /// does.
  void await_answer(bool is_progress);

  void answer(BodyPtr reply);
  void fail(const RpcError& error);
  /// An operation that answers once the asker has room for `reply`.
  OperationPtr answer_when_room(BodyPtr reply);

  const Peer& sender() const { return link_->peer(); }
  Duration time_left() const;
  TimePoint deadline() const { return deadline_; }
  const Headers& headers() const { return context_ ? context_->headers : no_headers(); }

  bool is_cancelled() const;
  /// The token is signalled when the asker stops waiting, unless the answer has been sent.
  std::stop_token cancellation();
  /// Whether the token was signalled, which cancels the calls made for this ask.
  bool has_passed_on_cancel() const { return is_watched_ && watch_->source.stop_requested(); }
  void on_cancel(std::function<void()> function);

 private:
  class ReplyWait;
  // Allocated only if some code waits for the call's cancellation.
  struct Watch {
    std::stop_source source;
    std::atomic<bool> has_timer = false;
    OperationGroup timer;
    std::mutex mutex;
    std::list<StopCallback> callbacks;
  };
  enum class Answer : std::uint8_t { open, answering, answered };

  bool begin_answer(Answer next);
  void send_answer(BodyPtr reply, ReplyMode mode);
  void watch_deadline();
  void cancel();
  void on_stop_step(StopStep step) override;

  const std::shared_ptr<HostedEndpoint> endpoint_;
  const std::shared_ptr<Link> link_;
  const CallId id_;
  const TimePoint deadline_;
  const std::shared_ptr<CallContext> context_;
  HandlerMeter::Call metered_;
  std::shared_ptr<HandlerEnd> stream_;
  std::atomic<ReplyMode> mode_ = ReplyMode::droppable;
  std::atomic<Answer> state_ = Answer::open;
  std::atomic<bool> is_watched_ = false;  // Then `watch_` is set.
  std::once_flag watching_;
  std::unique_ptr<Watch> watch_;
};

}  // namespace rpcenv::detail
