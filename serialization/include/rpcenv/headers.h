#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>

namespace rpcenv {

/// What travels beside a message, such as a user's name or a trace id. A name has 1 to 255 bytes of printable ASCII
/// with no space, and its case counts. A value is any bytes.
using Headers = std::map<std::string, std::string, std::less<>>;

/// The most that one call's headers may have: their names and values, and 32 bytes for each.
inline constexpr std::size_t max_headers_size = 8192;

}  // namespace rpcenv
