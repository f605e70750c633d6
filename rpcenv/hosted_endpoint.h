#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include <rpcenv/rpc_endpoint.h>

#include "dispatcher/inbox.h"
#include "rpcenv/coroutines.h"
#include "rpcenv/handler_table.h"
#include "rpcenv/peer_events.h"
#include "rpcenv/status/endpoint_meter.h"
#include "transport/context.h"

namespace rpcenv::detail {

/// The library's side of one `RpcEndpoint`: it runs the handlers, and sees the endpoint from its start to its stop.
///
/// A stop frees the name, lets the backlog run, and then unwinds: the endpoint's asks fail and its coroutines are
/// cancelled. Each of those has a copy of `hold_`, and `on_stop` is queued when the last copy goes.
class HostedEndpoint final : public Recipient, public std::enable_shared_from_this<HostedEndpoint> {
 public:
  HostedEndpoint(std::shared_ptr<EnvCore> env, bool is_serial, std::size_t own_threads);

  static HostedEndpoint& of(const RpcEndpoint& endpoint) { return *endpoint.hosted_; }

  // Any thread may call these.
  EnvCore& env() const { return *env_; }
  Inbox& inbox() const { return *inbox_; }
  /// Unique in the process, and never 0.
  std::uint64_t id() const { return id_; }
  /// Once it is registered.
  const std::string& name() const { return name_; }
  std::size_t own_threads() const { return own_threads_; }
  std::uint64_t failures() const { return failures_.load(); }
  EndpointMeter& meter() { return meter_; }
  PeerEvents& events() { return events_; }
  std::vector<HandlerInfo> handlers() const;
  RpcEndpointRef self() const;
  EndpointExecutor executor() { return {shared_from_this(), true}; }
  void add_handler(const HandlerKey& key, std::unique_ptr<Handler> handler);
  void post(WorkPtr work);
  /// One of its handlers makes a call through a ref of another env.
  void on_call_through(const std::shared_ptr<EnvCore>& other);
  /// The envs of those refs.
  std::vector<std::shared_ptr<EnvCore>> other_envs() const;

  // The endpoint table calls these, under its lock.
  /// Throws `invalid_argument` if it has been registered before.
  void check_unregistered() const;
  /// Returns the first message.
  std::unique_ptr<InboxMessage> on_registered(std::shared_ptr<RpcEndpoint> endpoint, const RpcEndpointRef& self);
  void on_unregistered();

  // For its own inbox only.
  void handle(Arrival& request, TimePoint arrived);
  void report(const std::exception_ptr& thrown) noexcept override;
  void spawn(Coroutine coroutine, std::shared_ptr<IncomingCall> call = nullptr, Receipt receipt = {});
  /// This object, delaying `on_stop` unless it is unwinding already.
  std::shared_ptr<HostedEndpoint> hold();
  bool is_unwinding() const { return hold_ == nullptr; }
  /// Null if `on_start` threw.
  RpcEndpoint* if_started() const { return start_failure_ ? nullptr : endpoint_.get(); }

 private:
  enum class Phase : std::uint8_t { made, registered, starting, started };

  Handler* find_handler(Arrival& request);
  void start();
  void unwind();
  void finish();

  const std::uint64_t id_;
  const std::shared_ptr<EnvCore> env_;
  const std::shared_ptr<Inbox> inbox_;
  const std::size_t own_threads_;
  std::atomic<Phase> phase_ = Phase::made;
  std::atomic<std::uint64_t> failures_ = 0;
  std::atomic<bool> asks_are_held_ = false;  // While their asker has too many replies unread.
  EndpointMeter meter_;
  PeerEvents events_{*this};

  mutable std::mutex mutex_;
  RpcEndpointRef self_;
  std::vector<std::weak_ptr<EnvCore>> other_envs_;
  std::list<HandlerInfo> handler_infos_;  // They outlast the handlers, since the meter points to their names.

  // These change only before registration, or in a message that runs alone.
  std::string name_;
  HandlerTable one_way_handlers_;
  HandlerTable ask_handlers_;
  std::shared_ptr<RpcEndpoint> endpoint_;
  std::shared_ptr<HostedEndpoint> hold_;
  std::optional<RpcError> start_failure_;

  Coroutines coroutines_;
};

}  // namespace rpcenv::detail
