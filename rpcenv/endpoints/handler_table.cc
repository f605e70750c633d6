#include "rpcenv/endpoints/handler_table.h"

#include <rpcenv/rpc_error.h>

#include "serialization/base/capnp_text.h"
#include "serialization/message/body_reader.h"

namespace rpcenv::detail {
namespace {

std::string_view method_of(const Body& message) {
  return message.type() == type_id<Bytes>() ? view(root_of(message).as<Bytes>().getMethod()) : "";
}

std::string describe_key(std::uint64_t type, std::string_view method) {
  constexpr std::size_t max_shown = 255;
  return method.empty() ? fmt::format("type @0x{}", hexadecimal(type))
                        : fmt::format("the method {}", quote(method.substr(0, max_shown)));
}

}  // namespace

void HandlerTable::add(const HandlerKey& key, std::unique_ptr<Handler> handler) {
  auto& entry = key.method.empty() ? by_type_[key.type] : by_method_[std::string(key.method)];
  if (entry)
    throw RpcError(ErrorCode::invalid_argument, "there is already a handler for " + describe_key(key.type, key.method));
  entry = std::move(handler);
}

Handler* HandlerTable::find(const Body& message) const {
  if (const std::string_view method = method_of(message); !method.empty()) {
    if (const auto found = by_method_.find(method); found != by_method_.end()) return found->second.get();
  }
  const auto found = by_type_.find(message.type());
  return found == by_type_.end() ? nullptr : found->second.get();
}

std::string HandlerTable::describe(const Body& message) { return describe_key(message.type(), method_of(message)); }

}  // namespace rpcenv::detail
