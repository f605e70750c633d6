#pragma once

#include <chrono>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>

#include <rpcenv/detail/handler.h>
#include <rpcenv/endpoint_executor.h>
#include <rpcenv/endpoint_status.h>
#include <rpcenv/periodic_task.h>
#include <rpcenv/rpc_endpoint_ref.h>
#include <rpcenv/rpc_env.h>
#include <rpcenv/rpc_error.h>
#include <rpcenv/watch_handle.h>

namespace rpcenv {

/// Receives the messages for one name. Its handlers may overlap in time, on the env's shared threads; the three kinds
/// below change that. Subclass one, or use it as it is and add handlers from outside.
///
/// `on_start` comes first and `on_stop` last, each alone. What a handler or callback throws goes to `on_error`, and
/// fails its ask with `handler_failed`. An endpoint is registered once, and the env then keeps it until it has stopped.
class RpcEndpoint {
 public:
  /// For `RpcEnv::setup_endpoint` of `env`.
  explicit RpcEndpoint(RpcEnv& env) : RpcEndpoint(env, false, 0) {}
  RpcEndpoint(const RpcEndpoint&) = delete;
  RpcEndpoint& operator=(const RpcEndpoint&) = delete;
  virtual ~RpcEndpoint();

  /// Handles one-way messages with `handler(Message<T>)`, which may also take `Peer sender`, and after that `Headers`.
  ///
  /// Add handlers before registration or in `on_start`, one for each type; otherwise this throws `invalid_argument`.
  /// A handler that returns `boost::asio::awaitable<void>` is spawned. While it is suspended, the next message may
  /// start.
  template <typename T, typename Function>
  void receive(Function handler) {
    add<T, detail::HandlerKind::one_way>({}, std::move(handler));
  }

  /// Handles asks with `handler(Message<T>, RpcCallContext<T>)`, under the same rules.
  template <typename T, typename Function>
  void receive_and_reply(Function handler) {
    add<T, detail::HandlerKind::ask>({}, std::move(handler));
  }

  /// Handles streams with `handler(Message<T>, RpcStreamContext<T>)`, under the same rules.
  template <typename T, typename Function>
  void receive_stream(Function handler) {
    add<T, detail::HandlerKind::stream>({}, std::move(handler));
  }

  /// Handles one-way `Bytes` that name `method`. A method with no handler goes to the handler for all `Bytes`, if any.
  template <typename Function>
  void receive(std::string_view method, Function handler) {
    add<Bytes, detail::HandlerKind::one_way>(method, std::move(handler));
  }
  /// Handles asks of `Bytes` that name `method`, under the same rules.
  template <typename Function>
  void receive_and_reply(std::string_view method, Function handler) {
    add<Bytes, detail::HandlerKind::ask>(method, std::move(handler));
  }
  /// Handles streams of `Bytes` that name `method`, under the same rules.
  template <typename Function>
  void receive_stream(std::string_view method, Function handler) {
    add<Bytes, detail::HandlerKind::stream>(method, std::move(handler));
  }

  /// If it throws, the endpoint stops, and the asks queued for it fail with that cause.
  virtual void on_start() {}
  /// The first step of a stop or a shutdown, ahead of the backlog. End long polls and endless streams here, since the
  /// stop waits for them. It runs as a handler does, and the stop also waits for the calls that it makes.
  virtual void on_stopping() {}
  /// The last step, after the accepted work has finished or been abandoned.
  virtual void on_stop() {}
  /// By default it logs a warning. `RpcError::from` gives the text of anything.
  virtual void on_error(const std::exception_ptr& error);
  /// A peer has connected, or was connected when this endpoint was registered. For each peer, this and
  /// `on_disconnected` alternate.
  virtual void on_connected(const Peer& /*peer*/) {}
  /// It follows that peer's last message. `why.code()` is `peer_stopped` for a clean exit, `disconnected` if either
  /// side chose to, and `peer_lost` otherwise.
  virtual void on_disconnected(const Peer& /*peer*/, const RpcError& /*why*/) {}
  /// Just before `on_disconnected`, if the peer was lost.
  virtual void on_network_error(const Peer& /*peer*/, const RpcError& /*why*/) {}

  // Any thread may call the functions below.

  /// Valid while this endpoint lives, even after the env that it was made with has been destroyed.
  RpcEnv& env() noexcept { return env_; }
  /// Empty before registration, and from `on_stop` on.
  RpcEndpointRef self() const;
  /// Frees the name at once, and finishes the *accepted work*: queued messages, coroutine handlers, unanswered calls,
  /// open streams, and the calls that those make. After `spark.rpc.shutdownTimeout` without progress, it cancels all
  /// but the queued messages. Then `on_stop` runs. Does nothing if the endpoint is not registered.
  void stop();

  /// Runs work through this endpoint's inbox.
  EndpointExecutor executor() const;
  /// Runs `coroutine` on `executor()`. A stop cancels it after the backlog, and `on_stop` waits for its end.
  void spawn(boost::asio::awaitable<void> coroutine);
  /// Calls `function()` through the inbox every `period`, starting after one period, until this endpoint begins to
  /// stop. Runs never overlap, even if `function` returns `boost::asio::awaitable<void>`. A run is skipped if the
  /// previous one is late or still running. An exception goes to `on_error`, and the next run still happens. Throws
  /// `invalid_argument` unless `period` is positive.
  template <std::invocable Function>
  PeriodicTask every(std::chrono::nanoseconds period, Function function) {
    auto kept = std::make_shared<Function>(std::move(function));
    return repeat(period, [kept] { return detail::call_handler(*kept); });
  }

  /// Calls `on_gone` once, through the inbox, when the endpoint of `ref` stops or its process cannot be reached, is
  /// lost or has restarted. It is not called once this endpoint is stopping. If the far env refuses the watch,
  /// `on_error` is told once, and the watch is tried again every few seconds.
  WatchHandle watch(const RpcEndpointRef& ref, std::function<void(const RpcError& why)> on_gone);

  /// Overrides `spark.rpc.slowHandlerTime` for this endpoint. Use zero if its handlers are meant to block.
  void set_slow_handler_time(std::chrono::nanoseconds time);
  /// Shows `status` in the env's statistics, replacing the last. If it breaks a rule of `EndpointStatus`, this throws
  /// `invalid_argument` and keeps the last. A snapshot never calls the endpoint, so publish on change or with `every`.
  void publish_status(EndpointStatus status);

 private:
  friend class detail::HostedEndpoint;
  friend class ThreadSafeRpcEndpoint;
  friend class IsolatedRpcEndpoint;
  RpcEndpoint(RpcEnv& env, bool is_serial, std::size_t own_threads);

  template <typename T, detail::HandlerKind kind, typename Function>
  void add(std::string_view method, Function handler) {
    add_handler({kind, detail::type_id<T>(), typeid(T), method},
                std::make_unique<detail::TypedHandler<T, kind, Function>>(std::move(handler)));
  }
  void add_handler(const detail::HandlerKey& key, std::unique_ptr<detail::Handler> handler);
  PeriodicTask repeat(std::chrono::nanoseconds period, std::function<detail::Coroutine()> function);

  RpcEnv env_;
  const std::shared_ptr<detail::HostedEndpoint> hosted_;
};

/// Runs one handler, callback or piece of work at a time, in order, and each sees what the last one wrote.
class ThreadSafeRpcEndpoint : public RpcEndpoint {
 public:
  /// For `RpcEnv::setup_endpoint` of `env`.
  explicit ThreadSafeRpcEndpoint(RpcEnv& env) : RpcEndpoint(env, true, 0) {}
};

/// Has threads of its own, so it may block, and no other endpoint can hold it up.
class IsolatedRpcEndpoint : public RpcEndpoint {
 public:
  /// Throws `invalid_argument` for no threads.
  explicit IsolatedRpcEndpoint(RpcEnv& env, std::size_t thread_count = 1);
};

/// Has one thread of its own.
class IsolatedThreadSafeRpcEndpoint : public IsolatedRpcEndpoint {
 public:
  /// For `RpcEnv::setup_endpoint` of `env`.
  explicit IsolatedThreadSafeRpcEndpoint(RpcEnv& env) : IsolatedRpcEndpoint(env, 1) {}
};

}  // namespace rpcenv
