#pragma once

#include <vector>

#include <capnp/any.h>
#include <capnp/message.h>

#include "serialization/message/body.h"

namespace rpcenv::detail {

/// The one Cap'n Proto reader of a body. It has no read budget, so a message may be read for ever; instead, a body
/// from the network is checked once, here. Any thread may read through it.
class BodyReader final : private capnp::MessageReader {
 public:
  static constexpr std::size_t max_segments = 65536;
  static constexpr int max_depth = 512;
  /// How many words a message may claim beyond its own size, through lists of empty elements or shared pointers.
  static constexpr std::size_t spare_words = std::size_t{1} << 20U;

  /// Throws `bad_message`.
  explicit BodyReader(const Body& body);

  capnp::AnyStruct::Reader root() const { return root_; }

 private:
  kj::ArrayPtr<const capnp::word> getSegment(unsigned id) override;
  void find_segments(const Body& body);

  kj::ArrayPtr<const capnp::word> first_;
  std::vector<kj::ArrayPtr<const capnp::word>> others_;
  capnp::AnyStruct::Reader root_;
};

/// Throws `bad_message`.
inline capnp::AnyStruct::Reader root_of(const Body& body) {
  if (!body.is_plain()) return body.reader().root();
  return capnp::readMessageUnchecked<capnp::AnyStruct>(reinterpret_cast<const capnp::word*>(body.head().data()) + 1);
}

}  // namespace rpcenv::detail
