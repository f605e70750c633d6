#include "serialization/message/body_reader.h"

#include <boost/endian/conversion.hpp>

#include <rpcenv/rpc_error.h>

#include "serialization/base/text.h"

namespace rpcenv::detail {
namespace {

[[noreturn]] void refuse_body(std::string_view why) {
  throw RpcError(ErrorCode::bad_message, fmt::format("the message is not valid Cap'n Proto: {}", why));
}

kj::ArrayPtr<const capnp::word> as_words(ByteView bytes) {
  return {reinterpret_cast<const capnp::word*>(bytes.data()), bytes.size() / word_size};
}

// Follows every pointer, so that Cap'n Proto checks its bounds, and counts the work that a full read would be.
class Check {
 public:
  explicit Check(std::size_t budget) : budget_(budget) {}

  void walk(capnp::AnyStruct::Reader value) {
    const auto pointers = value.getPointerSection();
    spend(std::max<std::size_t>(1, value.getDataSection().size() / word_size + pointers.size()));
    for (const auto pointer : pointers) walk(pointer);
  }

 private:
  void walk(capnp::AnyPointer::Reader pointer) {
    switch (pointer.getPointerType()) {
      case capnp::PointerType::NULL_:
        return;
      case capnp::PointerType::STRUCT:
        return walk(pointer.getAs<capnp::AnyStruct>());
      case capnp::PointerType::LIST:
        return walk(pointer.getAs<capnp::AnyList>());
      case capnp::PointerType::CAPABILITY:
        refuse_body("it holds a capability");
    }
  }

  void walk(capnp::AnyList::Reader list) {
    const capnp::ElementSize element = list.getElementSize();
    if (element == capnp::ElementSize::INLINE_COMPOSITE || element == capnp::ElementSize::POINTER) {
      for (const auto item : list.as<capnp::List<capnp::AnyStruct>>()) walk(item);
    } else {
      spend(element == capnp::ElementSize::VOID ? list.size() : list.getRawBytes().size() / word_size);
    }
  }

  void spend(std::size_t words) {
    if (words > budget_) refuse_body("it claims far more content than it has bytes");
    budget_ -= words;
  }

  std::size_t budget_;
};

}  // namespace

BodyReader::BodyReader(const Body& body)
    : capnp::MessageReader({.traversalLimitInWords = kj::maxValue, .nestingLimit = max_depth}) {
  find_segments(body);
  try {
    root_ = getRoot<capnp::AnyStruct>();
    if (body.origin() == Body::Origin::network) Check(body.size() / word_size + spare_words).walk(root_);
  } catch (const kj::Exception& error) {
    refuse_body(error.getDescription().cStr());
  }
}

void BodyReader::find_segments(const Body& body) {
  const ByteView head = body.head();
  const auto entry = [&](std::size_t index) -> std::size_t {
    return boost::endian::load_little_u32(reinterpret_cast<const unsigned char*>(head.data()) + 4 * index);
  };
  if (head.size() < word_size) refuse_body("it has no segment table");
  const std::size_t count = entry(0) + 1;
  if (count > max_segments) refuse_body("it has too many segments");
  std::size_t offset = (count / 2 + 1) * word_size;
  if (offset > head.size()) refuse_body("its segment table is cut short");

  for (std::size_t index = 0; index < count - body.tail().size(); ++index) {
    const std::size_t size = entry(index + 1) * word_size;
    if (size > head.size() - offset) refuse_body("a segment is cut short");
    (index == 0 ? first_ : others_.emplace_back()) = as_words(head.subspan(offset, size));
    offset += size;
  }
  for (const Body::Segment& segment : body.tail()) others_.push_back(as_words(segment.bytes));
}

kj::ArrayPtr<const capnp::word> BodyReader::getSegment(unsigned id) {
  if (id == 0) return first_;
  return id <= others_.size() ? others_[id - 1] : nullptr;
}

}  // namespace rpcenv::detail
