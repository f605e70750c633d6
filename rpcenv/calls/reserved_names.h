// The names of the library's own endpoints.
#pragma once

#include <string_view>

namespace rpcenv::detail {

inline constexpr std::string_view verifier_name = "endpoint-verifier";
inline constexpr std::string_view file_reader_name = "rpcenv.files";

inline bool is_reserved_name(std::string_view name) { return name == verifier_name || name.starts_with("rpcenv."); }

}  // namespace rpcenv::detail
