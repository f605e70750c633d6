#include "transport/link.h"

#include "serialization/base/text.h"

namespace rpcenv {

RpcError too_large(std::string_view what, std::size_t size, std::size_t limit, std::string_view whose) {
  return {ErrorCode::too_large,
          fmt::format("the {} has {} bytes, and {} allows {} (spark.rpc.message.maxSize)", what, size, whose, limit),
          what == "reply" ? Ran::yes : Ran::no};
}

}  // namespace rpcenv
