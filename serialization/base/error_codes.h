// The names and the number of the error codes, read from the enum itself, so that a new code needs no other edit.
#pragma once

#include <array>
#include <string_view>

#include <rpcenv/rpc_error.h>

namespace rpcenv {
namespace detail {

/// The compiler ends this function's name with "rpcenv::ErrorCode::NAME]", or with a cast if `code` has no name.
template <ErrorCode code>
constexpr auto enumerator_name() {
  std::string_view name = __PRETTY_FUNCTION__;
  name.remove_suffix(1);
  name.remove_prefix(name.find_last_of(":) ") + 1);
  return name.front() > '9' ? name : std::string_view();
}

template <typename... Names>
constexpr auto names_after(Names... so_far) {
  constexpr std::string_view next = enumerator_name<static_cast<ErrorCode>(sizeof...(Names))>();
  if constexpr (next.empty()) {
    return std::array{so_far...};
  } else {
    return names_after(so_far..., next);
  }
}

}  // namespace detail

/// Indexed by code. The codes have no gaps.
inline constexpr std::array error_code_names = detail::names_after();
inline constexpr auto last_error_code = static_cast<ErrorCode>(error_code_names.size() - 1);

}  // namespace rpcenv
