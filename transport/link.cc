#include "transport/link.h"

#include "serialization/base/text.h"

namespace rpcenv {

std::optional<RpcError> Link::check_size(std::string_view what, std::size_t size) const {
  if (size > own_limit_) return too_large(what, size, own_limit_, "the sending env");
  if (size > peer_limit_)
    return too_large(what, size, peer_limit_, what == "reply" ? "the asker's env" : to_string(peer_));
  return std::nullopt;
}

RpcError too_large(std::string_view what, std::size_t size, std::size_t limit, std::string_view whose) {
  return {ErrorCode::too_large,
          fmt::format("the {} has {} bytes, and {} allows {} (spark.rpc.message.maxSize)", what, size, whose, limit),
          what == "message" ? Ran::no : Ran::yes};
}

}  // namespace rpcenv
