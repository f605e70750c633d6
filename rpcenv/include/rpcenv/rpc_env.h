#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <rpcenv/ask_outcome.h>
#include <rpcenv/dead_letter.h>
#include <rpcenv/file_server.h>
#include <rpcenv/rpc_conf.h>
#include <rpcenv/rpc_endpoint_ref.h>
#include <rpcenv/stats.h>

namespace rpcenv {

class RpcEndpoint;

/// What `RpcEnv::ping` has found.
struct PingResult {
  Peer peer;                            ///< The env that answered.
  std::chrono::nanoseconds round_trip;  ///< Measured on an open connection.
};

namespace detail {

class EnvCore;

/// The outcomes of `ask_all`, which convert to those of any reply type.
struct AskOutcomes {
  template <typename Reply>
  explicit operator std::vector<AskOutcome<Reply>>() && {
    std::vector<AskOutcome<Reply>> typed;
    typed.reserve(all.size());
    for (auto& [ref, reply, error] : all)
      typed.push_back({std::move(ref), Reply(std::move(reply).body()), std::move(error)});
    return typed;
  }

  std::vector<AskOutcome<AnyMessage>> all;
};

template <typename Request>
using OutcomesOf = std::vector<AskOutcome<typename Answer<Request>::type>>;

Async<AskOutcomes> make_ask_all(Caller& caller, const std::vector<RpcEndpointRef>& refs, const AnyMessage& request,
                                std::uint64_t reply_type, const AskOptions& options);
Async<RpcEndpointRef> make_look_up(Caller& caller, const RpcEndpointAddress& target, const AskOptions& options);
Async<PingResult> make_ping(Caller& caller, const RpcAddress& address, const AskOptions& options);
Async<void> make_sleep(Caller& caller, const AskOptions& length);
Async<void> make_stop(EnvCore& core, const RpcEndpointRef& ref);

}  // namespace detail

/// Hosts endpoints, and connects to those of other envs. Any thread may call it, and a process may have many.
/// Calls with a completion token follow the rules given at `RpcEndpointRef`.
///
/// After a `fork` it belongs to the parent. In the child, names and addresses can still be read, destructors do
/// nothing, and every other use of it, its refs, endpoints or call contexts fails at once with `env_stopped`.
class RpcEnv {
 public:
  /// Returns once it listens, unless in client mode. Throws `invalid_argument` or `io_error`, saying what to change.
  explicit RpcEnv(const RpcConf& conf = {});
  RpcEnv(const RpcEnv&) = delete;
  RpcEnv& operator=(const RpcEnv&) = delete;
  /// Shuts down and waits for the end. In a handler or callback it does not wait.
  ~RpcEnv();  // NOLINT(bugprone-exception-escape)

  /// The address that it advertises. Absent in client mode.
  const std::optional<RpcAddress>& address() const noexcept;
  /// This env as its own endpoints see it when a message is local.
  const Peer& self() const noexcept;

  /// Registers `endpoint`, and returns without waiting for `on_start`. A name has 1 to 255 bytes of UTF-8 and no
  /// control character; "endpoint-verifier" and those that begin with "rpcenv." are the library's. Throws
  /// `invalid_argument` if it is taken, and `env_stopped`.
  RpcEndpointRef setup_endpoint(std::string_view name, std::shared_ptr<RpcEndpoint> endpoint);

  /// Blocks until the env at that address confirms the name, by default for `spark.rpc.lookupTimeout`.
  /// Throws `not_found`, or whatever an ask can.
  RpcEndpointRef setup_endpoint_ref(const RpcEndpointAddress& target, const AskOptions& options = {});
  /// `url` is `spark://NAME@HOST:PORT`. With more of `,HOST:PORT` after that, the ref fails over among them.
  RpcEndpointRef setup_endpoint_ref(std::string_view url, const AskOptions& options = {}) {
    return setup_endpoint_ref(RpcEndpointAddress::parse(url), options);
  }
  /// The same look-up, for an address and a name.
  RpcEndpointRef setup_endpoint_ref(const RpcAddress& address, std::string_view name, const AskOptions& options = {}) {
    return setup_endpoint_ref(RpcEndpointAddress(address, name), options);
  }

  /// The same, completing with `(std::exception_ptr, RpcEndpointRef)`. A malformed `url` throws at once.
  template <boost::asio::completion_token_for<void(std::exception_ptr, RpcEndpointRef)> Token>
  auto setup_endpoint_ref(const RpcEndpointAddress& target, const AskOptions& options, Token&& token) {
    return detail::initiate<RpcEndpointRef, Token>(
        token, [env = caller(), target, options] { return detail::make_look_up(*env, target, options); });
  }
  /// The look-up with a token, and the default options.
  template <boost::asio::completion_token_for<void(std::exception_ptr, RpcEndpointRef)> Token>
  auto setup_endpoint_ref(const RpcEndpointAddress& target, Token&& token) {
    return setup_endpoint_ref(target, AskOptions(), std::forward<Token>(token));
  }
  /// The look-up with a token, for a URL.
  template <boost::asio::completion_token_for<void(std::exception_ptr, RpcEndpointRef)> Token>
  auto setup_endpoint_ref(std::string_view url, const AskOptions& options, Token&& token) {
    return setup_endpoint_ref(RpcEndpointAddress::parse(url), options, std::forward<Token>(token));
  }
  /// The look-up with a token, for a URL and with the default options.
  template <boost::asio::completion_token_for<void(std::exception_ptr, RpcEndpointRef)> Token>
  auto setup_endpoint_ref(std::string_view url, Token&& token) {
    return setup_endpoint_ref(RpcEndpointAddress::parse(url), AskOptions(), std::forward<Token>(token));
  }

  /// The ref that `RpcEndpointRef::write_to` put in a message. Throws `invalid_argument` if the field holds none.
  RpcEndpointRef ref(EndpointRef::Reader field);

  /// Asks each of `refs` the same `request`, under one deadline, and blocks until each has replied or failed. Returns
  /// an `AskOutcome` for each, in their order. An empty ref or message throws `invalid_argument`, and nobody is asked.
  template <std::derived_from<AnyMessage> Request>
  auto ask_all_sync(const std::vector<RpcEndpointRef>& refs, const Request& request, const AskOptions& options = {}) {
    return static_cast<detail::OutcomesOf<Request>>(
        detail::make_ask_all(*caller(), refs, request, detail::Answer<Request>::type_id, options).wait());
  }
  /// The same, completing with `(std::exception_ptr, std::vector<AskOutcome<Reply>>)`. That is an error only if the
  /// whole is cancelled.
  template <std::derived_from<AnyMessage> Request, typename Token>
  auto ask_all(const std::vector<RpcEndpointRef>& refs, const Request& request, const AskOptions& options,
               Token&& token) {
    auto all = detail::make_ask_all(*caller(), refs, request, detail::Answer<Request>::type_id, options);
    return detail::initiate<detail::OutcomesOf<Request>, Token>(token, [all = std::move(all)] { return all; });
  }
  /// `ask_all` with the default options.
  template <std::derived_from<AnyMessage> Request, typename Token>
  auto ask_all(const std::vector<RpcEndpointRef>& refs, const Request& request, Token&& token) {
    return ask_all(refs, request, AskOptions(), std::forward<Token>(token));
  }

  /// Stops the endpoint that the ref was made for, as `RpcEndpoint::stop` does, and never a later one with its name.
  /// Throws `invalid_argument` if the ref is to another env.
  void stop(const RpcEndpointRef& ref);
  /// The same, completing with `(std::exception_ptr)` after `on_stop`.
  template <boost::asio::completion_token_for<void(std::exception_ptr)> Token>
  auto stop(const RpcEndpointRef& ref, Token&& token) {
    return detail::initiate<void, Token>(token, [core = core_, ref] { return detail::make_stop(*core, ref); });
  }

  /// Closes the connection to `peer`, if there is one, and tells it `reason`. Either side may connect again.
  void disconnect(const Peer& peer, std::string_view reason);

  /// The steady clock or, in a simulation, the simulated one.
  std::chrono::steady_clock::time_point now() const noexcept;
  /// Completes with `(std::exception_ptr)` after `duration` on that clock. Fails with `cancelled` if the token's
  /// cancellation slot is used or the endpoint that began it stops, and with `env_stopped` at a shutdown. A sleep on
  /// behalf of a request is accepted work, so neither a stop nor a shutdown cuts it short at once.
  template <typename Rep, typename Period, boost::asio::completion_token_for<void(std::exception_ptr)> Token>
  auto sleep(std::chrono::duration<Rep, Period> duration, Token&& token) {
    return detail::initiate<void, Token>(token,
                                         [env = caller(), duration] { return detail::make_sleep(*env, duration); });
  }
  /// Blocks for `duration` on that clock. Throws `env_stopped` if this env's shutdown cuts it short.
  template <typename Rep, typename Period>
  void sleep_sync(std::chrono::duration<Rep, Period> duration) {
    detail::make_sleep(*caller(), duration).wait();
  }

  /// Begins a clean shutdown, and never blocks. The env refuses new work, finishes accepted work, stops its endpoints
  /// and sends what is queued. A step gives up only after `spark.rpc.shutdownTimeout` without progress. Sleeps and asks
  /// that were not made on behalf of a request fail at once.
  void shutdown();
  /// The same, but it gives up after `limit` in all, or at once for zero. It then still waits for running handlers and
  /// for `on_stop`. A later call may shorten the time.
  template <typename Rep, typename Period>
  void shutdown(std::chrono::duration<Rep, Period> limit) {
    shutdown_within(limit);
  }
  /// Blocks until `shutdown` has been called and has ended. Throws `would_deadlock` on one of this env's threads.
  void await_termination();
  /// The same for at most `limit`. Returns whether the env has ended.
  template <typename Rep, typename Period>
  bool await_termination(std::chrono::duration<Rep, Period> limit) {
    return await_termination_within(limit);
  }

  /// Gives `callback` each one-way message that this env drops, one at a time, on the shared loop.
  void on_dead_letter(std::function<void(const DeadLetter&)> callback);

  /// The files that it offers to its peers.
  FileServer& file_server() noexcept;
  /// Opens the file that a `FileServer` serves at `uri`, and blocks until its first bytes arrive. The timeout is an
  /// idle timeout: each byte restarts it. Throws `not_found`, or whatever an ask can.
  FileChannel open_channel(std::string_view uri, const AskOptions& options = {});
  /// The same, completing with `(std::exception_ptr, FileChannel)`. A malformed `uri` throws at once.
  template <boost::asio::completion_token_for<void(std::exception_ptr, FileChannel)> Token>
  auto open_channel(std::string_view uri, const AskOptions& options, Token&& token) {
    auto opening = detail::make_download(*caller(), uri, options);
    return detail::initiate<FileChannel, Token>(token, [opening = std::move(opening)] { return opening; });
  }
  /// `open_channel` with a token, and the default options.
  template <boost::asio::completion_token_for<void(std::exception_ptr, FileChannel)> Token>
  requires(!std::convertible_to<Token, AskOptions>) auto open_channel(std::string_view uri, Token&& token) {
    return open_channel(uri, AskOptions(), std::forward<Token>(token));
  }

  /// Blocks for an answer from the env at `address`, by default for `spark.rpc.lookupTimeout`. It comes even while
  /// every endpoint there is busy.
  PingResult ping(const RpcAddress& address, const AskOptions& options = {});
  /// The same, completing with `(std::exception_ptr, PingResult)`.
  template <boost::asio::completion_token_for<void(std::exception_ptr, PingResult)> Token>
  auto ping(const RpcAddress& address, const AskOptions& options, Token&& token) {
    return detail::initiate<PingResult, Token>(
        token, [env = caller(), address, options] { return detail::make_ping(*env, address, options); });
  }
  /// `ping` with a token, and the default options.
  template <boost::asio::completion_token_for<void(std::exception_ptr, PingResult)> Token>
  requires(!std::convertible_to<Token, AskOptions>) auto ping(const RpcAddress& address, Token&& token) {
    return ping(address, AskOptions(), std::forward<Token>(token));
  }
  /// The endpoints of the env at `address`, and their handlers. It blocks as `ping` does.
  std::vector<EndpointInfo> list_endpoints(const RpcAddress& address, const AskOptions& options = {});
  /// The statistics of the env at `address`. It blocks as `ping` does.
  EnvStats stats(const RpcAddress& address, const AskOptions& options = {});

  /// This env's statistics. It waits for no handler. The parts are read in turn, so the snapshot is not atomic.
  EnvStats stats() const;
  /// Where its status server listens. Absent unless `spark.rpc.status.port` is set.
  const std::optional<RpcAddress>& status_address() const noexcept;

 private:
  friend class RpcEndpoint;
  friend class detail::EnvCore;
  /// A handle that does not end the env.
  explicit RpcEnv(std::shared_ptr<detail::EnvCore> core) noexcept : core_(std::move(core)), is_owner_(false) {}

  std::shared_ptr<detail::Caller> caller() const;

  void shutdown_within(const AskOptions& limit);
  bool await_termination_within(const AskOptions& limit);

  const std::shared_ptr<detail::EnvCore> core_;
  const bool is_owner_;
};

}  // namespace rpcenv
