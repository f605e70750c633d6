// Erases the type of a message handler.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include <boost/asio/awaitable.hpp>

#include <rpcenv/rpc_stream.h>

namespace rpcenv::detail {

class HandlerMeter;

using Coroutine = boost::asio::awaitable<void>;

enum class HandlerKind : std::uint8_t { one_way, ask, stream };

class Handler {
 public:
  virtual ~Handler() = default;
  /// `call` is null for a one-way message. If the handler is a coroutine, the result is that coroutine, not yet
  /// started. A one-way message then stays in `message`, to become a dead letter if the coroutine is abandoned.
  virtual Coroutine handle(BodyPtr& message, const Peer& sender, const Headers& headers,
                           const std::shared_ptr<IncomingCall>& call) = 0;
  /// For a stream, the type of the items that it reads.
  virtual std::uint64_t input_type() const = 0;

  HandlerMeter* meter = nullptr;  ///< The endpoint sets it.
};

/// What a handler is for.
struct HandlerKey {
  HandlerKind kind;
  std::uint64_t type;
  const std::type_info& cpp_type;
  std::string_view method = {};  ///< For `Bytes`. Empty for any method.
};

/// Holds the arguments while the coroutine runs, so that it may take them by reference.
/// The function's type is erased, since g++ warns of a coroutine that holds a local lambda.
template <typename... Arguments>
Coroutine keep_and_await(std::type_identity_t<std::function<Coroutine(Arguments&...)>> function,
                         Arguments... arguments) {
  co_await function(arguments...);
}

template <typename Function, typename... Arguments>
Coroutine call_handler(Function& function, Arguments&&... arguments) {
  using Result = std::invoke_result_t<Function&, Arguments...>;
  static_assert(std::is_void_v<Result> || std::same_as<Result, Coroutine>,
                "a handler returns void or boost::asio::awaitable<void>; to answer an ask, call reply on its context");
  if constexpr (std::is_void_v<Result>) {
    function(std::forward<Arguments>(arguments)...);
    return {};
  } else {
    return keep_and_await<std::decay_t<Arguments>...>(std::ref(function), std::forward<Arguments>(arguments)...);
  }
}

template <typename T, HandlerKind kind, typename Function>
class TypedHandler final : public Handler {
 public:
  explicit TypedHandler(Function function) : function_(std::move(function)) {}

  std::uint64_t input_type() const override {
    if constexpr (kind == HandlerKind::stream) return expected_type<typename InputOf<T>::type>();
    return 0;
  }

  Coroutine handle(BodyPtr& body, const Peer& sender, const Headers& headers,
                   const std::shared_ptr<IncomingCall>& call) override {
    if constexpr (kind == HandlerKind::stream) {
      static_assert(std::invocable<Function&, Message<T>, RpcStreamContext<T>>,
                    "the handler of a stream takes (Message<T>, RpcStreamContext<T>)");
      return call_handler(function_, Message<T>(std::move(body)), RpcStreamContext<T>(call));
    } else if constexpr (kind == HandlerKind::ask) {
      static_assert(std::invocable<Function&, Message<T>, RpcCallContext<T>>,
                    "the handler of an ask takes (Message<T>, RpcCallContext<T>)");
      return call_handler(function_, Message<T>(std::move(body)), RpcCallContext<T>(call));
    } else if constexpr (std::invocable<Function&, Message<T>, const Peer&>) {
      return call_one_way(body, sender);
    } else if constexpr (std::invocable<Function&, Message<T>>) {
      return call_one_way(body);
    } else {
      static_assert(
          std::invocable<Function&, Message<T>, const Peer&, const Headers&>,
          "the handler of a one-way message takes (Message<T>), (Message<T>, Peer) or (Message<T>, Peer, Headers)");
      return call_one_way(body, sender, headers);
    }
  }

 private:
  template <typename... Rest>
  Coroutine call_one_way(BodyPtr& body, const Rest&... rest) {
    constexpr bool is_plain = std::is_void_v<std::invoke_result_t<Function&, Message<T>, const Rest&...>>;
    return call_handler(function_, Message<T>(is_plain ? std::move(body) : body), rest...);
  }

  Function function_;
};

}  // namespace rpcenv::detail
