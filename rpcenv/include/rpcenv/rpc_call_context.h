#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include <rpcenv/detail/completion.h>
#include <rpcenv/headers.h>
#include <rpcenv/message_builder.h>
#include <rpcenv/peer.h>
#include <rpcenv/rpc_error.h>

namespace rpcenv {

namespace detail {

class IncomingCall;
}

/// What every `RpcCallContext` can do, whatever the type of its request. A copy refers to the same ask.
class AnyCallContext {
 public:
  /// For the library.
  explicit AnyCallContext(std::shared_ptr<detail::IncomingCall> call) noexcept : call_(std::move(call)) {}

  /// Fails the ask with `handler_failed`, this text as its `reason()`, and a code of your own.
  void send_failure(std::string_view text, std::int64_t application_code = 0) const;
  /// Passes on the failure of a call of your own: `handler_failed`, with its reason and application code. It is
  /// transient if `error` is.
  void send_failure(const RpcError& error) const;
  /// Fails the ask with `declined` and `Ran::no`, so that a ref with several addresses tries the next. Call it only
  /// while nothing has been done about the request.
  void decline(std::string_view reason) const;

  /// The env that asked.
  const Peer& sender() const;
  /// Zero once the asker's deadline has passed, and `max()` if it has none.
  std::chrono::nanoseconds time_left() const;
  /// Whether the asker is known to have stopped waiting: the ask was cancelled or has expired, or its peer has gone.
  bool is_cancelled() const;
  /// Calls `function` once, through the endpoint's inbox, when that becomes true, unless the ask is answered first.
  /// Until then `function` is kept, so a copy of this context in it keeps the ask open.
  void on_cancel(std::function<void()> function) const;

  /// The headers that the asker and the interceptors have set. They last as long as any copy of this context.
  const Headers& headers() const noexcept;
  /// The value of one header.
  std::optional<std::string_view> header(std::string_view name) const;

 protected:
  /// For `RpcCallContext::reply`.
  void answer(AnyMessage reply) const;
  /// For `RpcCallContext::reply` with a token.
  detail::Async<void> make_answer(const AnyMessage& reply) const;

 private:
  friend class detail::IncomingCall;

  std::shared_ptr<detail::IncomingCall> call_;
};

/// Answers one ask of a `T`, from any thread and at any time, even after the endpoint or the env has stopped.
/// The first answer counts, and later ones are ignored. Dropping the last copy unanswered fails the ask with
/// `no_reply`.
template <typename T>
class RpcCallContext : public AnyCallContext {
 public:
  using Reply = detail::Reply<T>;  ///< What a `T` is answered with.
  using AnyCallContext::AnyCallContext;

  /// Never blocks. A reply over the message size limit reaches the asker as `too_large`. A reply made after the handler
  /// has returned or suspended becomes `overloaded` if the asker has 8 times `spark.rpc.replies.maxSize` unread.
  void reply(const Message<Reply>& message) const { answer(message); }

  /// The same, but it waits while the asker has `spark.rpc.replies.maxSize` unread, and so is never `overloaded`.
  /// Completes with `(std::exception_ptr)` once the reply is queued, as calls of an `RpcEndpointRef` do. It fails, and
  /// the ask with it, if the ask ends first or the token's cancellation slot is used.
  template <boost::asio::completion_token_for<void(std::exception_ptr)> Token>
  auto reply(Message<Reply> message, Token&& token) const {
    return detail::initiate<void, Token>(
        token, [context = *this, message = std::move(message)] { return context.make_answer(message); });
  }

  /// Only gives a clear compile error for a reply of the wrong type.
  template <typename Other>
  void reply(const Message<Other>& /*message*/) const {
    static_assert(std::is_same_v<Other, Reply>, "wrong type for this reply: it must be the request's Reply");
  }

  /// Calls `fill` at once with a `Reply::Builder`, and replies with the result.
  template <std::invocable<typename Reply::Builder> Fill>
  void reply(Fill&& fill) const {
    answer(make_message<Reply>(std::forward<Fill>(fill)));
  }

  /// Replies with every field at its default.
  void reply() const { answer(make_message<Reply>()); }

  /// Replies with a copy of `data`.
  void reply(std::string_view data) const requires std::same_as<Reply, Bytes> { answer(make_bytes({}, data)); }
};

}  // namespace rpcenv
