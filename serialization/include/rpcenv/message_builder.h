#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <capnp/message.h>
#include <capnp/orphan.h>

#include <rpcenv/message.h>

namespace rpcenv {

namespace detail {
/// Call it in a catch block around the building of a message. It rethrows, or throws `too_large` if a field exceeded
/// Cap'n Proto's limits.
[[noreturn]] void rethrow_from_builder();
}  // namespace detail

/// Builds one message whose type is known only at run time. For one thread at a time.
class AnyMessageBuilder {
 public:
  AnyMessageBuilder();
  AnyMessageBuilder(const AnyMessageBuilder&) = delete;
  AnyMessageBuilder& operator=(const AnyMessageBuilder&) = delete;

  /// Cap'n Proto's own builder, on which to call `initRoot`. `finish` copies what its `referenceExternalData` is given.
  capnp::MessageBuilder& capnp_builder() noexcept { return arena_; }

  /// Memory that the caller holds, as the value of a Data field: pass the result to that field's `adopt` method.
  /// The message keeps `owner`, and `bytes` must not change while it does. `owner` is released on any thread, so its
  /// deleter must not call the env. Bytes whose address or size is not a multiple of 8 are copied.
  capnp::Orphan<capnp::Data> borrow(std::span<const std::byte> bytes, std::shared_ptr<const void> owner);

  /// Ends the building: builders of its fields must not be used again. Throws `invalid_argument` the second time.
  AnyMessage finish(std::uint64_t type_id);

 private:
  // A small message is built here and copied out once. A default builder would zero 8 KiB for it.
  struct Arena final : capnp::MessageBuilder {
    kj::ArrayPtr<capnp::word> allocateSegment(unsigned minimum_words) override;

    alignas(capnp::word) std::array<std::byte, 256> first{};
    std::size_t allocated_words = 0;
    // The start and the owner of each segment after the first, except those from Cap'n Proto's `referenceExternalData`.
    std::vector<std::pair<const void*, std::shared_ptr<const void>>> owners;
  };

  Arena arena_;
  bool finished_ = false;
};

/// Builds one `Message<T>` in steps. `make_message` is shorter, unless you need `borrow`.
template <typename T>
class MessageBuilder : private AnyMessageBuilder {
 public:
  MessageBuilder() : root_(capnp_builder().template initRoot<T>()) {}

  /// The root, to fill in.
  typename T::Builder operator*() noexcept { return root_; }
  /// Sets a field of the root.
  typename T::Builder* operator->() noexcept { return &root_; }

  using AnyMessageBuilder::borrow;

  /// Ends the building: builders of its fields must not be used again. Throws `invalid_argument` the second time.
  Message<T> finish() { return Message<T>(AnyMessageBuilder::finish(detail::type_id<T>()).body()); }

 private:
  typename T::Builder root_;
};

/// Calls `fill` at once with a `T::Builder`, and returns the message. Throws `too_large` for a text, data field or list
/// with 2^29 elements or more, and `io_error` if the system refuses the memory.
template <typename T, std::invocable<typename T::Builder> Fill>
Message<T> make_message(Fill&& fill) try {
  MessageBuilder<T> builder;
  std::forward<Fill>(fill)(*builder);
  return builder.finish();
} catch (const kj::Exception&) {
  detail::rethrow_from_builder();
}

/// A message with every field at its default.
template <typename T>
Message<T> make_message() {
  return MessageBuilder<T>().finish();
}

}  // namespace rpcenv
