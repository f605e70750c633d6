#pragma once

#include <atomic>
#include <memory>

#include <rpcenv/ask_options.h>
#include <rpcenv/rpc_conf.h>

#include "rpcenv/mailroom.h"
#include "transport/io_threads.h"
#include "transport/peer_table.h"

namespace rpcenv::detail {

struct CallRequest {
  CallKind kind;
  RoutePtr route;
  BodyPtr body;
  std::uint64_t reply_type;
  AskOptions options;
  bool has_deadline = true;  ///< If not, whoever makes the call applies its timeout, with `Caller::time_out`.
};

/// Makes an env's calls, and ends those that time out or are given up. Any thread may call it.
class Caller {
 public:
  /// `conf` is resolved, and outlives this object.
  Caller(EnvCore& env, const RpcConf& conf, Mailroom& mailroom, PeerTable& peers, const IoContextPtr& timer_thread)
      : env_(env), conf_(conf), mailroom_(mailroom), peers_(peers), alarm_(timer_thread, [this] { expire(); }) {}

  bool try_send(const RoutePtr& route, const BodyPtr& body);
  /// Every failure goes to `completion`. Returns 0 if that has happened already.
  CallId start(CallRequest request, CompletionPtr completion, Flush flush);
  /// Blocks for the reply, and throws every failure.
  BodyPtr await(CallRequest request);
  /// Throws `would_deadlock` if nothing could answer the calling thread along `route`.
  void check_may_block(CallKind kind, const Route& route) const;

  void time_out(CallId call) { end(call, GiveUp::expired); }
  void cancel(CallId call) { end(call, GiveUp::cancelled); }
  void fail_calls_of(const HostedEndpoint& endpoint);

  /// For a shutdown. Only `fail_all` also fails the sends and replies that wait for room.
  void fail_remote_asks();
  void fail_all();
  /// Those that handlers of `endpoint`, which is in another env, have made.
  void fail_all_of(const HostedEndpoint& endpoint);
  void fail_asks();
  void stop_timer() { alarm_.stop(); }

 private:
  void hand_over(CallRequest& request, CallId id, TimePoint deadline, Flush flush);
  void hand_over_reply(CallRequest& request, CallId id);
  template <typename Predicate>
  void end_all(Predicate matches, GiveUp cause);
  void end(CallId id, GiveUp cause);
  PeerTable::Withdrawal withdraw(const OutgoingCall& call, CallId id, GiveUp cause);
  void expire();
  RpcError timed_out(const OutgoingCall& call, const PeerTable::Withdrawal& reached) const;

  EnvCore& env_;
  const RpcConf& conf_;
  Mailroom& mailroom_;
  PeerTable& peers_;
  Alarm alarm_;
};

}  // namespace rpcenv::detail
