#include "transport/link.h"

#include "serialization/text.h"

namespace rpcenv {

RpcError too_large(std::string_view what, std::size_t size, std::size_t limit, std::string_view whose) {
  return {ErrorCode::too_large,
          concat("the ", what, " has ", size, " bytes, and ", whose, " allows ", limit, " (spark.rpc.message.maxSize)"),
          what == "reply" ? Ran::yes : Ran::no};
}

}  // namespace rpcenv
