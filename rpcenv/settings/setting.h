// One row of the table of settings, and how to make one of each type.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include <rpcenv/rpc_conf.h>

namespace rpcenv::settings {

/// How a member of `RpcConf` is read and written as text.
struct Field {
  /// What a value must be, for errors and the docs.
  std::string expected;
  /// False, changing nothing, if the text is not as expected.
  std::function<bool(RpcConf&, std::string_view)> parse;
  /// Nothing if the member is absent or empty.
  std::function<std::optional<std::string>(const RpcConf&)> print;
  bool is_secret = false;
};

struct Setting {
  std::string_view key;
  Field field;
  /// What stands in for an absent value. Empty if the member's own default says it all.
  std::string_view fallback;
  std::string_view meaning;
};

template <typename T>
using Member = std::variant<T RpcConf::*, std::optional<T> RpcConf::*>;

Field duration(Member<RpcConf::Duration> member, RpcConf::Duration least, RpcConf::Duration most);
Field integer(Member<int> member, int least, int most, std::string_view unit = {});
Field size(Member<std::size_t> member, std::size_t least, std::size_t most);
Field boolean(Member<bool> member);
Field host(std::string RpcConf::*member);
Field name(std::string RpcConf::*member);
Field path(std::string RpcConf::*member);
Field secret(std::string RpcConf::*member);

}  // namespace rpcenv::settings
