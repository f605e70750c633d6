#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace rpcenv::settings {

/// All of `file`. Throws `invalid_argument`, naming it as `what`, if it cannot be read or has over `limit` bytes.
std::string read_small_file(const std::filesystem::path& file, std::string_view what, std::size_t limit);

}  // namespace rpcenv::settings
