#include "serialization/message/body.h"

#include <boost/endian/conversion.hpp>

#include "serialization/base/block_pool.h"
#include "serialization/base/freed_memory.h"
#include "serialization/base/mutex.h"
#include "serialization/message/body_reader.h"

namespace rpcenv {

RpcError out_of_memory(std::size_t bytes) {
  return {ErrorCode::io_error, "the system has no memory for a message of " + std::to_string(bytes) + " bytes"};
}

namespace detail {

static_assert(sizeof(Body) % sizeof(capnp::word) == 0, "the bytes after a Body must be aligned");

boost::intrusive_ptr<Body> Body::allocate(std::uint64_t type, Origin origin, std::size_t head_size,
                                          std::vector<Segment> tail) try {
  auto kept = tail.empty() ? nullptr : std::make_unique<std::vector<Segment>>(std::move(tail));
  return {new (allocate_block(sizeof(Body) + head_size)) Body(type, origin, head_size, std::move(kept)), false};
} catch (const std::bad_alloc&) {
  throw out_of_memory(head_size);
}

Body::Body(std::uint64_t type, Origin origin, std::size_t head_size,
           std::unique_ptr<std::vector<Segment>> tail) noexcept
    : origin_(origin), type_(type), head_size_(head_size), size_(head_size), tail_(std::move(tail)) {
  for (const Segment& segment : this->tail()) size_ += segment.bytes.size();
}

Body::~Body() {
  delete reader_.load(std::memory_order_relaxed);
  if (!tail_) return;
  note_freed(size_ - head_size_);
  when_unlocked([borrowed_from_users = std::move(tail_)] {});
}

// Cap'n Proto's encoding: the low two bits of a pointer give its kind, the next 30 its offset, and the top 32 its size.
Body::Shape Body::find_shape() const {
  const auto word = [this](std::size_t index) {
    return boost::endian::load_little_u64(reinterpret_cast<const unsigned char*>(head().data()) + 8 * index);
  };
  const std::uint64_t words = size_ / 8;
  if (tail_ || words < 2 || word(0) != (words - 1) << 32U) return Shape::other;
  if (origin_ == Origin::built) return Shape::plain;

  const std::uint64_t root = word(1);
  const std::uint64_t first_pointer = 2 + (root >> 32U & 0xffffU);
  std::uint64_t used = first_pointer + (root >> 48U);
  if ((root & 0xffffffffU) != 0 || used > words) return Shape::other;
  for (std::uint64_t index = first_pointer, end = used; index < end; ++index) {
    const std::uint64_t pointer = word(index);
    if (pointer == 0) continue;
    const std::uint64_t element = pointer >> 32U & 7U;  // From 2 to 5, its bytes are 1, 2, 4 and 8.
    if ((pointer & 3U) != 1 || element < 2 || element > 5) return Shape::other;
    const std::uint64_t start = index + 1 + ((pointer & 0xffffffffU) >> 2U);
    const std::uint64_t length = (((pointer >> 35U) << (element - 2)) + 7) / 8;
    used += length;
    if ((pointer & 0x80000000U) != 0 || start + length > words || used > words) return Shape::other;
  }
  return Shape::plain;
}

const BodyReader& Body::reader() const {
  const BodyReader* reader = reader_.load(std::memory_order_acquire);
  if (reader != nullptr) return *reader;
  auto made = std::make_unique<BodyReader>(*this);
  return reader_.compare_exchange_strong(reader, made.get(), std::memory_order_acq_rel) ? *made.release() : *reader;
}

void intrusive_ptr_add_ref(const Body* body) noexcept { body->references_.fetch_add(1, std::memory_order_relaxed); }

void intrusive_ptr_release(const Body* body) noexcept {
  // A sole owner, the usual case, needs no atomic write.
  if (body->references_.load(std::memory_order_acquire) != 1 &&
      body->references_.fetch_sub(1, std::memory_order_acq_rel) != 1) {
    return;
  }
  const std::size_t size = sizeof(Body) + body->head_size_;
  body->~Body();
  free_block(const_cast<Body*>(body), size);
}

}  // namespace detail
}  // namespace rpcenv
