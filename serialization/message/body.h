#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <rpcenv/detail/body_ptr.h>
#include <rpcenv/rpc_error.h>

namespace rpcenv {

using ByteView = std::span<const std::byte>;

/// Cap'n Proto counts and aligns in words.
inline constexpr std::size_t word_size = 8;

/// The error for a message that the system has no memory for. Any other failed allocation is fatal.
RpcError out_of_memory(std::size_t bytes);

namespace detail {

class BodyReader;

/// The bytes of one message, in Cap'n Proto's stream framing, and the id of its type. Whoever makes a body fills it;
/// from then on it is immutable and any thread may share it.
///
/// The first bytes, usually all, lie in the same allocation as this object. Large segments stay where they were built.
class Body {
 public:
  struct Segment {
    ByteView bytes;
    std::shared_ptr<const void> owner;
  };
  enum class Origin : std::uint8_t { built, network };

  /// Throws `out_of_memory`.
  static boost::intrusive_ptr<Body> allocate(std::uint64_t type, Origin origin, std::size_t head_size,
                                             std::vector<Segment> tail = {});

  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;

  std::uint64_t type() const { return type_; }
  Origin origin() const { return origin_; }
  std::size_t size() const { return size_; }
  std::span<std::byte> head() { return {reinterpret_cast<std::byte*>(this + 1), head_size_}; }
  ByteView head() const { return {reinterpret_cast<const std::byte*>(this + 1), head_size_}; }
  std::span<const Segment> tail() const { return tail_ ? *tail_ : std::span<const Segment>(); }

  /// Calls `visit` with each stretch of memory that holds part of the `length` bytes from `offset`.
  template <typename Visit>
  void visit(std::size_t offset, std::size_t length, Visit visit) const {
    const auto take = [&](ByteView piece) {
      const std::size_t skipped = std::min(offset, piece.size());
      const std::size_t taken = std::min(length, piece.size() - skipped);
      if (taken > 0) visit(piece.subspan(skipped, taken));
      offset -= skipped;
      length -= taken;
    };
    take(head());
    for (const Segment& segment : tail()) take(segment.bytes);
  }

  /// Whether it is one segment that may be read with no bounds checks: its bytes were built here, or are a struct
  /// that points only to texts, data and lists of numbers, all within it. Most small messages are.
  bool is_plain() const {
    if (shape_.load(std::memory_order_relaxed) == Shape::unknown) shape_.store(find_shape(), std::memory_order_relaxed);
    return shape_.load(std::memory_order_relaxed) == Shape::plain;
  }
  /// For any other. Made at first use, since a queued message should cost little more than its bytes.
  /// Throws `bad_message` if the bytes came from the network and are not a sound message.
  const BodyReader& reader() const;
  /// Throws as `reader` does.
  void check() const {
    if (!is_plain()) reader();
  }

 private:
  enum class Shape : std::uint8_t { unknown, plain, other };

  Body(std::uint64_t type, Origin origin, std::size_t head_size, std::unique_ptr<std::vector<Segment>> tail) noexcept;
  ~Body();

  Shape find_shape() const;

  friend void intrusive_ptr_add_ref(const Body* body) noexcept;
  friend void intrusive_ptr_release(const Body* body) noexcept;

  mutable std::atomic<std::uint32_t> references_ = 1;
  Origin origin_;
  mutable std::atomic<Shape> shape_ = Shape::unknown;
  std::uint64_t type_;
  std::size_t head_size_;
  std::size_t size_;
  std::unique_ptr<std::vector<Segment>> tail_;
  mutable std::atomic<const BodyReader*> reader_ = nullptr;
};

}  // namespace detail

using detail::Body;
using detail::BodyPtr;

}  // namespace rpcenv
