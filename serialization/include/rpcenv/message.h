#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include <capnp/any.h>

#include <rpcenv/detail/body_ptr.h>
#include <rpcenv/rpc.capnp.h>

namespace rpcenv {

namespace detail {

template <typename T>
constexpr bool is_generic = requires {
  T::_capnpPrivate::specificBrand;
};

template <typename T>
constexpr std::uint64_t type_id() {
  static_assert(!is_generic<T>, "a generic struct cannot be a message: all its instances share one type id");
  return capnp::typeId<T>();
}

}  // namespace detail

template <typename T>
class Message;

/// A message whose type is known only at run time: a type id and a body. It is immutable, cheap to copy and owns its
/// bytes. It may be kept, read from any thread, and sent to any number of refs without being encoded again.
class AnyMessage {
 public:
  /// The empty state, which cannot be read or sent.
  AnyMessage() = default;
  /// For the library.
  explicit AnyMessage(detail::BodyPtr body) noexcept : body_(std::move(body)) {}

  /// False if empty.
  explicit operator bool() const noexcept { return body_ != nullptr; }

  /// The Cap'n Proto id of the root struct, or 0 if empty.
  std::uint64_t type_id() const noexcept;
  /// The bytes that count against the message size limit, or 0 if empty.
  std::size_t size() const noexcept;
  /// Valid while any copy of this message lives. Throws `invalid_argument` if empty.
  capnp::AnyStruct::Reader root() const;

  /// Whether its root is a `T`.
  template <typename T>
  bool is() const noexcept {
    return type_id() == detail::type_id<T>();
  }

  /// Throws `bad_message` unless `is<T>()`.
  template <typename T>
  Message<T> as() const {
    require_type(detail::type_id<T>());
    return Message<T>(body_);
  }

  /// For the library's own templates.
  const detail::BodyPtr& body() const& noexcept { return body_; }
  /// For the library's own templates.
  detail::BodyPtr body() && noexcept { return std::move(body_); }

 private:
  void require_type(std::uint64_t expected) const;

  detail::BodyPtr body_;
};

/// A message whose root is the Cap'n Proto struct `T`. Read it as `message->getField()`.
template <typename T>
class Message : public AnyMessage {
  struct Arrow {
    typename T::Reader reader;
    const typename T::Reader* operator->() const noexcept { return &reader; }
  };

 public:
  using AnyMessage::AnyMessage;

  /// Valid, with the text and lists that it leads to, while any copy of this message lives.
  /// Throws `invalid_argument` if empty.
  typename T::Reader operator*() const { return root().template as<T>(); }
  /// Reads a field, under the same rules.
  Arrow operator->() const { return {**this}; }
};

/// Names the reply to a request of type `T`: its nested struct `Reply`. Specialise it to share a reply among requests:
///
///     template <> struct rpcenv::ReplyOf<Stop> { using type = Ack; };
template <typename T>
struct ReplyOf {};

/// A request with a nested struct `Reply` is answered with that.
template <typename T>
requires requires { typename T::Reply; }
struct ReplyOf<T> {
  using type = typename T::Reply;  ///< The reply.
};

/// `Bytes` are answered with `Bytes`.
template <>
struct ReplyOf<Bytes> {
  using type = Bytes;  ///< The reply.
};

namespace detail {

template <typename T>
struct CheckedReply {
  static_assert(
      requires { typename ReplyOf<T>::type; },
      "this request has no reply type: give it a nested struct Reply, or specialise rpcenv::ReplyOf");
  using type = typename ReplyOf<T>::type;
};

template <typename T>
using Reply = typename CheckedReply<T>::type;

}  // namespace detail

/// A message with no schema, for the handler of `method`. `data` is copied. Throws `too_large` from 512 MiB.
Message<Bytes> make_bytes(std::string_view method, std::string_view data);

/// The data of `message`, valid while any copy of the message lives.
std::string_view data_of(const Message<Bytes>& message);

}  // namespace rpcenv
