#include "transport/link.h"

#include "serialization/base/text.h"

namespace rpcenv {

RpcError cancelled_by_asker() { return {ErrorCode::cancelled, "the asker no longer waits for it"}; }

RpcError too_large(std::string_view what, std::size_t size, std::size_t limit, std::string_view whose) {
  return {ErrorCode::too_large,
          fmt::format("the {} has {} bytes, and {} allows {} (spark.rpc.message.maxSize)", what, size, whose, limit),
          what == "message" ? Ran::no : Ran::yes};
}

}  // namespace rpcenv
