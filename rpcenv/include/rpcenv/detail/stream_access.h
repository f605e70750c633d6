// The untyped side of both ends of a stream.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include <rpcenv/detail/completion.h>
#include <rpcenv/message_builder.h>

namespace rpcenv::detail {

class IncomingCall;
class StreamEnd;

/// Each call throws `invalid_argument` if there is no `end`.
struct StreamAccess {
  static StreamAccess of(const IncomingCall& call);

  BodyPtr read() const;
  Async<BodyPtr> make_read() const;
  void write(const AnyMessage& item) const;
  Async<void> make_write(const AnyMessage& item) const;
  void cancel() const;

  // Only at the asker's end.
  void end_writes() const;
  Async<BodyPtr> make_finish() const;

  std::shared_ptr<StreamEnd> end;  ///< At the asker's end, dropping the last copy of this pointer cancels the stream.
};

/// Stand-ins for a message's struct: no messages at all, or messages of any type.
struct NoItems;
struct AnyType;

template <typename T>
using MessageOf = std::conditional_t<std::same_as<T, AnyType>, AnyMessage, Message<T>>;

/// 0 for any.
template <typename T>
constexpr std::uint64_t expected_type() {
  if constexpr (std::same_as<T, NoItems> || std::same_as<T, AnyType>) {
    return 0;
  } else {
    return type_id<T>();
  }
}

/// What can be written as an item of type `T`.
template <typename T>
struct Item {
  // NOLINTBEGIN(google-explicit-constructor)
  template <std::derived_from<MessageOf<T>> Given>
  Item(Given given) : message(std::move(given)) {}

  template <typename Fill, typename U = T>
  requires std::invocable<Fill, typename U::Builder> Item(Fill fill) : message(make_message<U>(std::move(fill))) {}

  template <std::convertible_to<std::string_view> Text>
  requires std::same_as<T, Bytes> Item(const Text& data) : message(make_bytes({}, data)) {}
  // NOLINTEND(google-explicit-constructor)

  AnyMessage message;
};

}  // namespace rpcenv::detail
