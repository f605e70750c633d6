#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace program {

/// The most bytes that Linux passes as one argument.
inline constexpr std::size_t max_command = (std::size_t{128} << 10U) - 1;
inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

struct Task {
  std::size_t line;
  std::string command;
};

/// The commands in `path`, or in standard input for "-". Throws, naming the file, if it is not text.
std::vector<Task> read_tasks(const std::string& path);

}  // namespace program
