#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>

#include <rpcenv/ask_options.h>
#include <rpcenv/rpc_conf.h>

#include "rpcenv/calls/call_request.h"
#include "rpcenv/calls/completions.h"
#include "rpcenv/calls/env_state.h"
#include "rpcenv/calls/pending_calls.h"
#include "rpcenv/stats/error_counts.h"
#include "transport/transport.h"

namespace rpcenv::detail {

struct RefState;

/// The library's own next move after a call. It runs on any thread, with no lock held. The reply is not checked yet.
using Continuation = std::function<void(std::exception_ptr error, BodyPtr reply)>;
CompletionPtr continue_with(Continuation next);

/// Sees each call that an env makes from its start to its outcome. Any thread may call it. In a forked child, calls
/// fail with `env_stopped`, and cancelling does nothing.
class Caller {
 public:
  /// The inbox of the endpoint that has a name in this env, or null.
  using FindInbox = std::function<std::shared_ptr<Inbox>(std::string_view name)>;

  /// `conf` is resolved. All of these outlive this object.
  Caller(const RpcConf& conf, const EnvState& state, Platform& platform, Transport& transport,
         const MessageLoops& loops, Warnings& warnings, FindInbox find_inbox);
  /// Before any call: a pointer to this object that keeps its whole env alive.
  void set_self(std::weak_ptr<Caller> self) { self_ = std::move(self); }
  std::shared_ptr<Caller> share() const { return self_.lock(); }

  const RpcConf& conf() const { return conf_; }
  const EnvState& state() const { return state_; }
  Platform& platform() const { return platform_; }
  Runtime& runtime() const { return runtime_; }
  TimePoint now() const { return runtime_.now(); }
  PeerTable& peers() const { return peers_; }
  Completions& completions() { return completions_; }
  TransportListener& listener() const { return listener_; }
  Warnings& warnings() const { return warnings_; }

  /// False if the outbox is full.
  bool try_send(const std::shared_ptr<const RefState>& route, const BodyPtr& body, const AskOptions& options);
  /// Starts a call for a user's completion token, which can cancel it.
  void start(CallRequest request, CompletionPtr completion);
  /// Every failure goes to `completion`. Returns 0 if that has happened already.
  CallId start(CallRequest&& request, CompletionPtr completion, Flush flush);
  /// Starts a call of the library's own. No interceptor sees it, and it belongs to no endpoint.
  CallId start_step(CallRequest request, Continuation next);
  /// The same for a timer, which goes on while a shutdown finishes its work. `ring` is not called if it is cancelled.
  CallId start_timer(Duration length, std::function<void()> ring);
  /// Blocks for the reply, and throws every failure.
  BodyPtr await(CallRequest request);
  /// Throws `would_deadlock` if nothing could answer the calling thread along `route`.
  void check_may_block(CallKind kind, const Route& route) const;

  /// What the transport reports. These run no code of a user's under a lock.
  void on_replies(const Peer& sender, std::span<Arrival> replies);
  void on_admitted(CallId call);
  /// False if the call has been decided already.
  bool on_undelivered(CallId call, const RpcError& why);
  /// The stream that `call` opens. Null if it opens none, or has been decided.
  std::shared_ptr<Stream> stream_of(CallId call);

  /// Ends a procedure, unless it has ended.
  void decide(CallId ticket, std::exception_ptr error, BodyPtr reply);
  /// By when a call that began then must end, if it has a deadline, and otherwise its opening.
  TimePoint time_limit(const CallRequest& request, TimePoint began) const;

  void give_up(CallId id, GiveUp cause);
  void time_out(CallId call) { give_up(call, GiveUp::expired); }
  void cancel(CallId call);
  /// For the stop of `endpoint`: the calls whose callbacks it would run, the streams that it has opened, and its
  /// replies that wait for room.
  void fail_calls_of(const CallOwner& endpoint, Cancels which);

  /// For a shutdown. The first is for the sleeps, and the asks to other envs, that work for no request.
  /// Only `fail_all` and `fail_all_of` also end the sends and replies that wait for room.
  void fail_background_calls();
  void fail_asks();
  /// Later ones fail too.
  void fail_timers();
  void fail_all();
  /// Those that the handlers of `endpoint`, which is in another env, have made.
  void fail_all_of(const CallOwner& endpoint);
  /// Gives `why` to every future that waits, on the calling thread, and leaves the transport alone. Returns how many.
  std::size_t break_futures(const std::exception_ptr& why);
  void stop_timer() { alarm_->stop(); }
  /// Frees what a burst of calls has left.
  void shrink() { pending_.shrink(); }

  const PendingCalls<OutgoingCall>& pending() const { return pending_; }
  const ErrorCounts& failures() const { return failures_; }
  std::uint64_t late_replies() const { return late_replies_.load(); }

 private:
  Duration timeout_of(const CallRequest& request) const;
  bool needs_envelope(const AskOptions& options) const;
  Outgoing one_way(const BodyPtr& body, BodyPtr headers, const AskOptions& options) const;
  bool try_send_in_envelope(const CallRequest& request);
  bool refuses(CallKind kind, const Route& route, bool is_accepted) const;
  CallId launch(CallRequest& request, CompletionPtr completion, Flush flush) noexcept;
  void hand_over(CallRequest& request, CallId id, TimePoint time, TimePoint deadline, Flush flush);
  void on_reply(const Peer& sender, OutgoingCall&& call, BodyPtr reply, Completions::Batch& batch);
  void succeed(OutgoingCall call);
  void fail(OutgoingCall call, const RpcError& why);
  void fail(OutgoingCall call, const RpcError& why, Completions::Batch& batch);
  void give_up(const std::vector<CallId>& calls, GiveUp cause);
  PeerTable::Withdrawal withdraw(const OutgoingCall& call, CallId id, GiveUp cause);
  void expire();

  const RpcConf& conf_;
  const EnvState& state_;
  Platform& platform_;
  Runtime& runtime_;
  Tracer* const tracer_;
  PeerTable& peers_;
  TransportListener& listener_;
  Warnings& warnings_;
  const FindInbox find_inbox_;
  std::weak_ptr<Caller> self_;
  PendingCalls<OutgoingCall> pending_;
  Completions completions_;
  std::atomic<bool> timers_have_ended_ = false;
  ErrorCounts failures_;
  std::atomic<std::uint64_t> late_replies_ = 0;
  const std::unique_ptr<Alarm> alarm_;
};

}  // namespace rpcenv::detail
