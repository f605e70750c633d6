#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <rpcenv/ask_options.h>
#include <rpcenv/detail/completion.h>
#include <rpcenv/message.h>
#include <rpcenv/peer.h>
#include <rpcenv/rpc_address.h>
#include <rpcenv/rpc_stream.h>

namespace rpcenv {

namespace detail {

struct RefState;

/// What an ask of `Request` completes with.
template <typename Request>
struct Answer {
  using type = AnyMessage;
  using Stream = AnyStream;
  static constexpr std::uint64_t type_id = 0;
  static constexpr std::uint64_t output_type() { return 0; }
};
template <typename T>
struct Answer<Message<T>> {
  using type = Message<Reply<T>>;
  using Stream = RpcStream<T>;
  static constexpr std::uint64_t type_id = detail::type_id<Reply<T>>();
  static constexpr std::uint64_t output_type() { return expected_type<typename OutputOf<T>::type>(); }
};

}  // namespace detail

/// A reference to one endpoint, in this env or another. It is cheap to copy, any thread may use it, and it may outlive
/// its env. It connects on first use, and survives reconnects and restarts. Nothing is ever sent twice.
///
/// A completion handler runs on its token's executor. Without one, it runs in the inbox of the endpoint that made the
/// call, or else on the shared loop. `use_future` bypasses all inboxes. The token's cancellation slot ends the call
/// with `cancelled`. Every error is an `RpcError`.
///
/// A ref with several addresses fails over. Its *present target* is the first address that had the name. A call tries
/// each other address once, within its deadline, if it fails with `Ran::no` as `unreachable`, `peer_lost`, `refused`,
/// `not_found`, `endpoint_stopped`, `peer_stopped` or `declined`. The ref then moves to the new address. `address`,
/// `is_hosted_by` and `RpcEndpoint::watch` use the present target.
///
/// Using an empty ref or an empty message throws `invalid_argument`.
class RpcEndpointRef {
 public:
  RpcEndpointRef() = default;
  /// For the library.
  explicit RpcEndpointRef(std::shared_ptr<const detail::RefState> state) noexcept : state_(std::move(state)) {}

  /// False if empty, as a default-constructed ref is.
  explicit operator bool() const noexcept { return state_ != nullptr; }

  /// The endpoint's name.
  const std::string& name() const;
  /// Where it dials. Absent if the endpoint's env is in client mode, or advertises loopback on another machine.
  const std::optional<RpcAddress>& address() const;
  /// Whether `peer` is the env that the ref was made for, or the one that its messages now go to.
  bool is_hosted_by(const Peer& peer) const;
  /// A ref to the endpoint that this one was made for, or to its present target, and to no later one with that name
  /// or address. Once that endpoint has gone, calls fail with `Ran::no`. It stays pinned when it is forwarded.
  RpcEndpointRef pinned() const;
  /// Puts the ref into a message. The receiver reads it with `RpcEnv::ref`, and may forward it.
  void write_to(EndpointRef::Builder field) const;

  /// Queues a one-way message and returns. Throws `overloaded` if the outbox for this endpoint is full, and
  /// `too_large`. If the message is dropped later, the env that drops it gives it to its dead-letter callback.
  void send(const AnyMessage& message) const;
  /// As `send`, but returns false if the outbox is full.
  [[nodiscard]] bool try_send(const AnyMessage& message) const;
  /// As `send`, with `options`. It still returns at once. Their timeout and `wait_for_peer` say how long the message
  /// may wait for a connection before it becomes a dead letter.
  void send(const AnyMessage& message, const AskOptions& options) const;
  /// As `try_send`, with `options`.
  [[nodiscard]] bool try_send(const AnyMessage& message, const AskOptions& options) const;
  /// Waits until the message is in the outbox of a connected peer. If this throws, it was not sent.
  void send_sync(const AnyMessage& message, const AskOptions& options = {}) const;

  /// The wait of `send_sync`, completing with `(std::exception_ptr)`.
  template <boost::asio::completion_token_for<void(std::exception_ptr)> Token>
  auto send(AnyMessage message, const AskOptions& options, Token&& token) const {
    return detail::initiate<void, Token>(token, [ref = *this, message = std::move(message), options]() mutable {
      return ref.make_send(std::move(message), options);
    });
  }
  /// The send with a token, and the default options.
  template <boost::asio::completion_token_for<void(std::exception_ptr)> Token>
  requires(!std::convertible_to<Token, AskOptions>) auto send(AnyMessage message, Token&& token) const {
    return send(std::move(message), AskOptions(), std::forward<Token>(token));
  }

  /// Sends a `Message<T>` and completes, exactly once and by the deadline, with `(std::exception_ptr, Message<Reply>)`.
  /// An `AnyMessage` is answered with an `AnyMessage`.
  template <std::derived_from<AnyMessage> Request, typename Token>
  auto ask(Request request, const AskOptions& options, Token&& token) const {
    using Answer = detail::Answer<Request>;
    return detail::initiate<typename Answer::type, Token>(
        token, [ref = *this, request = std::move(request), options]() mutable {
          return make_ask(std::move(ref), std::move(request), Answer::type_id, options);
        });
  }
  /// The ask with a token, and the default options.
  template <std::derived_from<AnyMessage> Request, typename Token>
  auto ask(Request request, Token&& token) const {
    return ask(std::move(request), AskOptions(), std::forward<Token>(token));
  }

  /// Blocks for the reply. Throws `would_deadlock` at once if only the calling thread could answer.
  template <std::derived_from<AnyMessage> Request>
  typename detail::Answer<Request>::type ask_sync(const Request& request, const AskOptions& options = {}) const {
    using Answer = detail::Answer<Request>;
    return typename Answer::type(make_ask(*this, request, Answer::type_id, options).wait());
  }

  /// Opens a stream, which is an ask with items in either direction, and returns its `RpcStream<T>` without blocking.
  /// Its failures come from its reads, writes and `finish`. `spark.rpc.askTimeout` bounds only the wait for its handler
  /// to start, and a timeout in `options` bounds the whole stream. It fails when an endpoint that opened it stops.
  template <std::derived_from<AnyMessage> Request>
  [[nodiscard]] typename detail::Answer<Request>::Stream open_stream(const Request& request,
                                                                     const AskOptions& options = {}) const {
    using Answer = detail::Answer<Request>;
    return typename Answer::Stream(start_stream(request, Answer::output_type(), Answer::type_id, options));
  }

  /// Refs are equal when they have the same name, and were made for the same env or the same list of addresses.
  /// What `pinned` returns equals only refs that are pinned to the same endpoint.
  friend bool operator==(const RpcEndpointRef& a, const RpcEndpointRef& b) noexcept;

 private:
  friend struct detail::RefState;
  friend struct std::hash<RpcEndpointRef>;

  detail::Async<void> make_send(AnyMessage message, const AskOptions& options) const;
  static detail::Async<detail::BodyPtr> make_ask(RpcEndpointRef ref, AnyMessage request, std::uint64_t reply_type,
                                                 const AskOptions& options);
  detail::StreamAccess start_stream(const AnyMessage& request, std::uint64_t output_type, std::uint64_t reply_type,
                                    const AskOptions& options) const;

  std::shared_ptr<const detail::RefState> state_;
};

/// `spark://NAME@HOST:PORT`, with any further addresses after commas, or `spark-client://NAME` if it has no address.
std::string to_string(const RpcEndpointRef& ref);
/// Prints `to_string(ref)`.
std::ostream& operator<<(std::ostream& out, const RpcEndpointRef& ref);

}  // namespace rpcenv

/// Lets it be the key of an unordered container.
template <>
struct std::hash<rpcenv::RpcEndpointRef> {
  /// The same for equal values.
  std::size_t operator()(const rpcenv::RpcEndpointRef& ref) const noexcept;
};
