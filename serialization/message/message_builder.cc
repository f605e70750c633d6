#include <cstdlib>
#include <cstring>

#include <boost/endian/conversion.hpp>

#include <rpcenv/message_builder.h>
#include <rpcenv/rpc_error.h>

#include "serialization/base/large_blocks.h"
#include "serialization/base/text.h"
#include "serialization/message/body.h"
#include "serialization/message/body_reader.h"

namespace rpcenv {
namespace {

// Up to this size a message is copied into one allocation that fits it exactly.
constexpr std::size_t compact_size = 16384;
// A Cap'n Proto list counts its elements in 29 bits.
constexpr std::size_t max_data_size = (std::size_t{1} << 29U) - 1;

ByteView bytes_of(kj::ArrayPtr<const capnp::word> segment) {
  return std::as_bytes(std::span(segment.begin(), segment.size()));
}

// Beyond the kept blocks, calloc is faster: the system's fresh pages are zero already.
std::shared_ptr<void> allocate_zeroed(std::size_t size) try {
  if (size <= largest_kept_block)
    return {std::memset(allocate_large_block(size), 0, size), [size](void* block) { free_large_block(block, size); }};
  void* const block = std::calloc(size, 1);
  if (block == nullptr) throw std::bad_alloc();
  return {block, std::free};
} catch (const std::bad_alloc&) {
  throw out_of_memory(size);
}

Body::Segment copy_of(kj::ArrayPtr<const capnp::word> segment) {
  const ByteView bytes = bytes_of(segment);
  auto copy = Body::allocate(0, Body::Origin::built, bytes.size());
  std::ranges::copy(bytes, copy->head().begin());
  return {copy->head(), std::make_shared<BodyPtr>(copy)};
}

}  // namespace

void detail::rethrow_from_builder() try { throw; } catch (const kj::Exception& error) {
  // Cap'n Proto tells these apart from other faults only by their words.
  const std::string_view cause = error.getDescription().cStr();
  for (const std::string_view sign : {"integer overflow", "too big", "too many elements", "segment size"}) {
    if (cause.find(sign) == std::string_view::npos) continue;
    throw RpcError(ErrorCode::too_large,
                   "cannot build the message: a text or data field holds less than 512 MiB, and a list fewer than "
                   "2^29 elements and less than 4 GiB");
  }
  throw;
}

// Not inline, so that the library's own compiler flags choose how to clear the first segment.
AnyMessageBuilder::AnyMessageBuilder() = default;

kj::ArrayPtr<capnp::word> AnyMessageBuilder::Arena::allocateSegment(unsigned minimum_words) {
  if (allocated_words == 0) {
    allocated_words = first.size() / word_size;
    return {reinterpret_cast<capnp::word*>(first.data()), allocated_words};
  }
  // Growth is capped so that the unused end of a segment, which no limit counts, stays small.
  const std::size_t words =
      std::max<std::size_t>(minimum_words, std::clamp<std::size_t>(allocated_words / 4, 128, 1U << 20U));
  std::shared_ptr<void> owner = allocate_zeroed(words * word_size);
  auto* const segment = static_cast<capnp::word*>(owner.get());
  owners.emplace_back(segment, std::move(owner));
  allocated_words += words;
  return {segment, words};
}

capnp::Orphan<capnp::Data> AnyMessageBuilder::borrow(std::span<const std::byte> bytes,
                                                     std::shared_ptr<const void> owner) {
  if (bytes.size() > max_data_size) {
    throw RpcError(ErrorCode::too_large,
                   fmt::format("one Data field holds less than 512 MiB, not {} bytes", bytes.size()));
  }
  const capnp::Data::Reader data(reinterpret_cast<const kj::byte*>(bytes.data()), bytes.size());
  const capnp::Orphanage orphanage = arena_.getOrphanage();
  const bool whole_words = (reinterpret_cast<std::uintptr_t>(bytes.data()) | bytes.size()) % word_size == 0;
  if (!whole_words || bytes.empty() || arena_.owners.size() >= detail::BodyReader::max_segments / 4) {
    return orphanage.newOrphanCopy(data);
  }
  arena_.owners.emplace_back(bytes.data(), std::move(owner));
  return orphanage.referenceExternalData(data);
}

AnyMessage AnyMessageBuilder::finish(std::uint64_t type_id) {
  if (std::exchange(finished_, true)) throw RpcError(ErrorCode::invalid_argument, "this message is already finished");
  if (arena_.allocated_words == 0) arena_.getRoot<capnp::AnyPointer>();
  const auto segments = arena_.getSegmentsForOutput();
  const std::size_t table_size = (segments.size() / 2 + 1) * word_size;
  std::size_t head_size = table_size;
  for (const auto segment : segments) head_size += segment.size() * word_size;

  std::vector<Body::Segment> tail;
  if (head_size > compact_size) {
    head_size = table_size + segments[0].size() * word_size;
    tail.reserve(segments.size() - 1);
    auto owner = arena_.owners.begin();
    for (const auto segment : segments.slice(1, segments.size())) {
      const bool is_owned = owner != arena_.owners.end() && owner->first == segment.begin();
      tail.push_back(is_owned ? Body::Segment{bytes_of(segment), owner++->second} : copy_of(segment));
    }
  }
  const std::size_t copied = segments.size() - tail.size();
  auto body = Body::allocate(type_id, Body::Origin::built, head_size, std::move(tail));

  auto* table = reinterpret_cast<unsigned char*>(body->head().data());
  std::memset(table + table_size - word_size, 0, word_size);
  boost::endian::store_little_u32(table, segments.size() - 1);
  unsigned char* out = table + table_size;
  for (std::size_t i = 0; i < segments.size(); ++i) {
    boost::endian::store_little_u32(table + 4 * (i + 1), segments[i].size());
    if (i >= copied) continue;
    std::memcpy(out, segments[i].begin(), segments[i].size() * word_size);
    out += segments[i].size() * word_size;
  }
  return AnyMessage(std::move(body));
}

}  // namespace rpcenv
