#pragma once

#include <cstdint>
#include <exception>
#include <forward_list>
#include <memory>
#include <optional>
#include <string>

#include "rpcenv/calls/call_context.h"
#include "rpcenv/calls/operation.h"
#include "rpcenv/calls/ref_state.h"
#include "transport/peers/peer_table.h"

namespace rpcenv::detail {

/// What a call sends, and where.
struct Request {
  /// A request to the verifier, such as a look-up or a ping, has its own default timeout, and errors name no endpoint.
  enum class Kind : std::uint8_t { ask, send, stream, verifier };
  /// What the timeout bounds.
  enum class Timeout : std::uint8_t { whole_call, until_accepted, nothing };

  /// Such as "ask to 'scheduler' at 10.0.0.7:7077".
  std::string describe() const;

  Kind kind;
  std::shared_ptr<const RefState> ref;
  BodyPtr body;
  std::uint64_t reply_type = 0;  ///< 0 for any.
  AskOptions options = {};
  Timeout timeout_bounds = Timeout::whole_call;
  std::weak_ptr<Stream> stream = {};
  /// The steps of a larger call take these from it.
  std::optional<TimePoint> began = {};
  std::shared_ptr<CallContext> context = {};
};

/// An ask, the ask that opens a stream, or a send that waits for room, at the end that makes it.
class Call : public Operation {
 public:
  explicit Call(Request&& request);

  const Request& request() const { return request_; }
  std::string describe() const override { return request_.describe(); }
  bool is_aborted_at(ShutdownStep step) const override;
  /// False for a send, and for a call that is made of steps.
  virtual bool awaits_reply() const { return request_.kind != Request::Kind::send; }

  /// From the caller, which has taken the call out of its table.
  void on_reply(const Peer& sender, BodyPtr body, OperationPtr self, Completions::Batch& batch);
  /// The handler has accepted the stream that it opens. Returns that, or null.
  std::shared_ptr<Stream> on_accepted();

 protected:
  /// When its timeout ends, or that of a call that it is made within.
  TimePoint time_limit() const;
  TimePoint prepare() override;
  virtual void send(Flush flush);

  Request request_;

 private:
  Duration timeout() const;
  TimePoint deadline() const;
  RpcError timed_out(const PeerTable::Withdrawal& reached) const;

  void begin(Flush flush) final;
  void on_abort(Abort cause) override;
  std::exception_ptr explain(const RpcError& why) override;
  void finish(std::exception_ptr& error, bool is_quick) override;

  bool owns_context_ = false;
  std::forward_list<StopCallback> outer_calls_;
};

/// A call that makes other calls, its steps. Aborting it aborts them, and their outcomes then complete it.
class CompositeCall : public Call {
 public:
  using Call::Call;
  bool awaits_reply() const final { return false; }

 protected:
  /// `next` runs under `mutex_`, and what it throws is the outcome of the whole.
  void start_step(const OperationPtr& step, Continuation next);
  /// Completes the whole, and cancels the steps that are under way.
  void end(std::exception_ptr error, BodyPtr result = nullptr);

  Mutex mutex_;
  OperationGroup steps_;

 private:
  TimePoint prepare() final { return Call::prepare(), never; }
  void on_abort(Abort cause) final { steps_.abort(cause); }
};

/// Throws `invalid_argument` if `message` is empty.
template <typename Message>
decltype(auto) body_to_send(Message&& message) {
  if (!message) throw RpcError(ErrorCode::invalid_argument, "an empty Message cannot be sent");
  return std::forward<Message>(message).body();
}

/// A one-way message that does not wait. False if the outbox is full.
bool try_send(const std::shared_ptr<const RefState>& ref, const BodyPtr& body, const AskOptions& options);

/// The error for a malformed reply. The check takes time in proportion to the size, so do not run it on an I/O thread.
std::optional<RpcError> check_reply(const Body& reply);

/// Such as "'scheduler' at 10.0.0.7:7077", and "at 10.0.0.7:7077".
std::string describe(const Route& route);
std::string describe_env(const Route& route);

}  // namespace rpcenv::detail
