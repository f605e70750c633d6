#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include <rpcenv/rpc_endpoint.h>

#include "rpcenv/calls/endpoint_state.h"
#include "rpcenv/calls/env_state.h"
#include "rpcenv/calls/handler_scope.h"
#include "rpcenv/calls/operation.h"
#include "rpcenv/endpoints/handler_table.h"
#include "rpcenv/endpoints/peer_events.h"
#include "transport/context.h"

namespace rpcenv::detail {

class DeadLetters;
class EndpointTable;
class Warnings;
struct CallContext;

/// What an env gives each of its endpoints. A pointer to it keeps the whole env alive.
struct EndpointHost {
  const EnvState& state;
  Caller& caller;
  EndpointTable& table;
  DeadLetters& dead_letters;
  Warnings& warnings;
  Watchdog& watchdog;
};

/// The refusal of a request from `sender` by an env that is shutting down.
inline RpcError shutting_down(const Peer& sender) {
  return {sender.socket_address() ? ErrorCode::peer_stopped : ErrorCode::env_stopped, "its env is shutting down"};
}

/// Where an `EndpointExecutor` runs its work, and in which context. A pointer to it keeps the endpoint alive.
struct ExecutorTarget {
  HostedEndpoint& endpoint;
  RequestContext context = {};
};

/// The library's side of one `RpcEndpoint`: it runs the handlers, and sees the endpoint from its start to its stop.
///
/// A stop calls `on_stopping`, cancels the background work once the backlog has run, and waits for the accepted work.
/// If that makes no progress for `spark.rpc.shutdownTimeout`, it is cancelled too. `on_stop` runs once all has ended.
class HostedEndpoint final : public EndpointState {
 public:
  /// The library's own endpoints have reserved names, and are not listed.
  enum class Owner : std::uint8_t { user, library };

  HostedEndpoint(std::shared_ptr<const EndpointHost> host, bool is_serial, std::size_t own_threads);

  static const std::shared_ptr<HostedEndpoint>& of(const RpcEndpoint& endpoint) { return endpoint.hosted_; }

  // Any thread may call these.
  const EndpointHost& host() const { return *host_; }
  /// `name`, `matches` and `owner` are valid once it is registered.
  const std::string& name() const { return name_; }
  /// Whether a ref with this registration was made for it. One with 0 was made for any endpoint with its name.
  bool matches(std::uint64_t registration) const { return registration == 0 || registration == registration_; }
  Owner owner() const { return owner_; }
  std::size_t own_threads() const { return own_threads_; }
  std::uint64_t failures() const { return failures_.load(); }
  PeerEvents& events() { return events_; }
  RpcEndpointRef self() const;
  /// The byte limit of its inbox. Null unless it has its name.
  std::shared_ptr<Budget> budget() const;
  EndpointExecutor executor(const RequestContext& context = {});
  void add_handler(const HandlerKey& key, std::unique_ptr<Handler> handler);
  void post(Task work, RequestContext context = {});
  void before_reply_from(const Peer& peer) override { events_.before_message_from(peer); }

  // The endpoint table calls these, under its lock.
  /// Throws `invalid_argument` if it has been registered before.
  void check_unregistered() const;
  void on_registered(std::shared_ptr<RpcEndpoint> endpoint, const RpcEndpointRef& self, Owner owner,
                     std::shared_ptr<InboxBudget> name);
  /// The first step of a stop, after which it still takes requests. It may be repeated.
  void begin_stop();
  /// Just before it loses its name. Returns the budget that it had, or null if it has lost that already.
  std::shared_ptr<InboxBudget> take_budget();
  /// After that, unless a shutdown watches the progress of all endpoints together.
  void watch_progress(ProgressTimeout timeout);
  /// Cancels the accepted work, apart from the backlog. With no lock held.
  void give_up();

  // For its own inbox only. `is_progress` says whether finishing this request counts as progress of a stop.
  void handle(Arrival& request, TimePoint arrived, bool is_progress) noexcept;  // NOLINT(bugprone-exception-escape)
  void report(const std::exception_ptr& thrown) noexcept override;
  void spawn(Coroutine coroutine);
  /// Null if `on_start` threw.
  RpcEndpoint* if_started() const { return start_failure_ ? nullptr : endpoint_.get(); }

 private:
  enum class Phase : std::uint8_t { made, registered, starting, started };
  // What a handler needs of its request until it ends.
  struct Handling {
    std::shared_ptr<IncomingCall> call;
    std::shared_ptr<CallContext> context;
    bool is_progress;
  };
  struct Running;

  std::shared_ptr<HostedEndpoint> share() { return {shared_from_this(), this}; }
  HandlerTable& handlers_of(HandlerKind kind) { return handlers_[static_cast<std::size_t>(kind)]; }
  Handler* admit(Arrival& request, TimePoint arrived, std::shared_ptr<CallContext>& context);
  RpcError no_handler(const Arrival& request);
  std::optional<RpcError> refusal_while_stopping(const Arrival& request);
  void run(Handler& handler, Arrival& request, const Handling& handling, const HandlerMeter::Turn& turn);
  void on_handler_end(const std::exception_ptr& thrown, const Handling& handling);
  void run_coroutine(Coroutine coroutine, const std::shared_ptr<Running>& running);
  void on_coroutine_end(const std::exception_ptr& thrown, Running& running);
  void call_on_stopping();
  void cancel_work(StopStep calls, StopStep coroutines);

  void on_start() override;
  void on_backlog_done() override;
  void on_given_up() override { cancel_work(StopStep::all_calls, StopStep::all_coroutines); }
  void on_stop() override;

  const std::shared_ptr<const EndpointHost> host_;
  const std::size_t own_threads_;
  std::atomic<Phase> phase_ = Phase::made;
  std::atomic<std::uint64_t> failures_ = 0;
  std::atomic<bool> knows_of_stop_ = false;
  OperationGroup progress_timer_;
  PeerEvents events_{*this};
  const ExecutorTarget for_background_{*this};
  const ExecutorTarget for_request_{*this, {.is_accepted_work = true}};

  mutable std::mutex mutex_;
  RpcEndpointRef self_;
  std::shared_ptr<InboxBudget> name_budget_;
  std::shared_ptr<Budget> budget_;
  StopDelay until_backlog_done_;  // From registration.

  // These change only before registration, or in a message that runs alone.
  std::string name_;
  std::uint64_t registration_ = 0;
  Owner owner_ = Owner::user;
  bool pauses_asks_ = false;              // While their asker has too many unread replies.
  std::array<HandlerTable, 3> handlers_;  // By kind.
  std::shared_ptr<RpcEndpoint> endpoint_;
  std::optional<RpcError> start_failure_;
};

}  // namespace rpcenv::detail
