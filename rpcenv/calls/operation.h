#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <rpcenv/detail/completion.h>

#include "rpcenv/calls/completions.h"
#include "rpcenv/calls/endpoint_state.h"
#include "transport/peers/route.h"

namespace rpcenv::detail {

/// Why an operation must end early.
enum class Abort : std::uint8_t { timeout, cancelled, outer_cancelled, endpoint_stopped, env_stopped };

RpcError error_for(Abort cause, Ran ran);
/// Absent if `error` is null.
std::optional<RpcError> error_in(const std::exception_ptr& error);

enum class ShutdownStep : std::uint8_t { begun, endpoints_stopped, given_up };

/// The library's own next step after an operation. With `Place::any_thread`, the reply's bytes are not yet checked.
using Continuation = std::function<void(const std::exception_ptr& error, BodyPtr reply)>;
CompletionPtr continue_with(Continuation next, Completion::Place place = Completion::Place::any_thread);

/// Anything that an env starts and that completes later, exactly once: a call, a sleep, or a wait for a stream or for
/// room. It is *pending* while it is in its caller's table, and whoever takes it out of there completes it.
///
/// A subclass must keep the env alive. One thread starts an operation, and any may call the rest.
class Operation : public EndpointWork, public std::enable_shared_from_this<Operation> {
 public:
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  virtual ~Operation() = default;

  /// Every failure goes to `completion`. A step of a `parent` has that one's context, and belongs to no endpoint.
  void start(CompletionPtr completion, Flush flush = Flush::posted, const RequestContext* parent = nullptr) noexcept;
  /// Starts it, blocks until it has completed, and throws its error.
  void await();
  /// Throws `would_deadlock` if only the calling thread could complete it.
  virtual void check_may_block() const;

  /// With no lock held. It may come before `start`.
  void abort(Abort cause);
  /// These return false if it has completed already. `fail` adds the operation's name to the error.
  bool complete(std::exception_ptr error = nullptr, BodyPtr result = nullptr);
  bool fail(const RpcError& why);

  /// Such as "ask to 'scheduler' at 10.0.0.7:7077".
  virtual std::string describe() const = 0;
  /// Whether a shutdown aborts it at this step, which is not the last.
  virtual bool is_aborted_at(ShutdownStep /*step*/) const { return false; }
  Caller& caller() const { return caller_; }
  CallId id() const { return id_; }
  TimePoint started() const { return started_; }
  /// For a simulation: whether it will time out, and is no pause of a periodic task.
  bool ends_by_itself() const { return deadline_ != never && !is_periodic; }
  /// For a simulation that cannot go on: if it has a future, sets that to `why` on this thread.
  bool break_future(const std::exception_ptr& why);

  BodyPtr reply;  ///< Set when it completes, if it has one.
  bool is_periodic = false;

 protected:
  /// `route` leads to the peer that it waits for. It may be null, and otherwise must last as long as this object.
  explicit Operation(Caller& caller, const Route* route = nullptr) : route_(route), caller_(caller) {}

  /// Runs before the operation is pending, and returns its deadline. It may run user code, and throw `RpcError`.
  virtual TimePoint prepare() { return never; }
  /// Runs once the operation is pending. It may throw `RpcError`.
  virtual void begin(Flush flush) = 0;
  /// Comes after `begin`, perhaps more than once. The operation must complete as soon as it knows its outcome.
  virtual void on_abort(Abort cause) { fail(error_for(cause, Ran::no)); }
  virtual std::exception_ptr explain(const RpcError& why) { return std::make_exception_ptr(why.within(describe())); }
  /// Runs just before the completion, on its thread, and may replace `error`. `is_quick` means that this may be an I/O
  /// thread.
  virtual void finish(std::exception_ptr& /*error*/, bool /*is_quick*/) {}

  /// `complete` in two halves. Only the thread that got true from `claim` may call `deliver`.
  bool claim();
  void deliver(std::exception_ptr error, OperationPtr self, Completions::Batch& batch);
  void deliver(std::exception_ptr error);
  /// The endpoint in whose inbox the completion runs, or null.
  EndpointState* owner() const { return owner_; }
  bool is_blocking() const { return is_blocking_; }

  const Route* const route_;
  RequestContext context_;
  EndpointState* stopped_by_ = nullptr;  ///< An endpoint whose stop aborts it, even if it has no owner.
  bool has_long_timeout_ = false;        ///< If so, the coarse clock is good enough for `started`.
  bool expects_bytes_ = true;            ///< If so, a blocked caller reads the socket of `route_` itself.

 private:
  friend class Caller;

  // `phase_` is one of these, or else the `Abort` that came before `begin` returned.
  static constexpr auto starting = static_cast<Abort>(0x80);
  static constexpr auto running = static_cast<Abort>(0x81);

  std::optional<RpcError> set_up(const RequestContext* parent);
  void launch(CompletionPtr completion, Flush flush, bool is_step, const std::optional<RpcError>& refusal) noexcept;
  void run_completion(bool is_quick);
  void on_stop_step(StopStep step) override;

  Caller& caller_;
  CallId id_ = 0;
  TimePoint started_;
  TimePoint deadline_ = never;
  std::atomic<Abort> phase_ = starting;
  bool is_blocking_ = false;
  Completion::Place place_ = {};
  EndpointState* owner_ = nullptr;
  CompletionPtr completion_;
  std::exception_ptr error_;
};

/// Operations that are aborted together, such as the steps of a larger one. Any thread may call it.
class OperationGroup {
 public:
  /// Before `operation` starts. After `abort`, it will fail at once.
  Operation& add(const OperationPtr& operation);
  /// Calls `ring` on an I/O thread after `length`, unless the group is aborted. The timer keeps running in a shutdown.
  void start_timer(Caller& caller, Duration length, std::function<void()> ring);
  /// Only the first call counts.
  void abort(Abort cause);
  std::optional<Abort> cause() const;

 private:
  mutable std::mutex mutex_;
  std::optional<Abort> cause_;
  std::vector<std::weak_ptr<Operation>> operations_;
};

/// An operation that succeeds after `length`.
OperationPtr make_timer(Caller& caller, Duration length, bool is_periodic = false);

}  // namespace rpcenv::detail
