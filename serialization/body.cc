#include "serialization/body.h"

#include "serialization/body_reader.h"

namespace rpcenv::detail {

static_assert(sizeof(Body) % sizeof(capnp::word) == 0, "the bytes after a Body must be aligned");

boost::intrusive_ptr<Body> Body::allocate(std::uint64_t type, Origin origin, std::size_t head_size,
                                          std::vector<Segment> tail) {
  auto kept = tail.empty() ? nullptr : std::make_unique<std::vector<Segment>>(std::move(tail));
  return {new (::operator new(sizeof(Body) + head_size)) Body(type, origin, head_size, std::move(kept)), false};
}

Body::Body(std::uint64_t type, Origin origin, std::size_t head_size,
           std::unique_ptr<std::vector<Segment>> tail) noexcept
    : origin_(origin), type_(type), head_size_(head_size), size_(head_size), tail_(std::move(tail)) {
  for (const Segment& segment : this->tail()) size_ += segment.bytes.size();
}

Body::~Body() { delete reader_.load(std::memory_order_relaxed); }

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
  body->~Body();
  ::operator delete(const_cast<Body*>(body));
}

}  // namespace rpcenv::detail
