#include <rpcenv/message.h>
#include <rpcenv/message_builder.h>
#include <rpcenv/rpc_error.h>

#include "serialization/base/capnp_text.h"
#include "serialization/base/text.h"
#include "serialization/message/body_reader.h"

namespace rpcenv {

std::uint64_t AnyMessage::type_id() const noexcept { return body_ ? body_->type() : 0; }

std::size_t AnyMessage::size() const noexcept { return body_ ? body_->size() : 0; }

capnp::AnyStruct::Reader AnyMessage::root() const {
  if (!body_) throw RpcError(ErrorCode::invalid_argument, "an empty Message cannot be read");
  return root_of(*body_);
}

void AnyMessage::require_type(std::uint64_t expected) const {
  if (type_id() == expected) return;
  throw RpcError(ErrorCode::bad_message,
                 fmt::format("the message has type @0x{}, not @0x{}", hexadecimal(type_id()), hexadecimal(expected)));
}

Message<Bytes> make_bytes(std::string_view method, std::string_view data) {
  // Cap'n Proto would cut a size to 32 bits before it checks it.
  if (const std::size_t size = std::max(method.size(), data.size()); size >= std::size_t{1} << 29U) {
    throw RpcError(ErrorCode::too_large, fmt::format("Bytes holds less than 512 MiB, not {} bytes", size));
  }
  return make_message<Bytes>([&](Bytes::Builder bytes) {
    if (!method.empty()) copy_text(method, bytes.initMethod(method.size()));
    bytes.setData({reinterpret_cast<const kj::byte*>(data.data()), data.size()});
  });
}

std::string_view data_of(const Message<Bytes>& message) {
  const auto data = message->getData().asChars();
  return {data.begin(), data.size()};
}

}  // namespace rpcenv
