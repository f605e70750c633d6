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

/// The lines of `path`, or of standard input for "-", less blank ones and comments. Throws, naming the file and `what`
/// it should hold, if it is not text.
std::vector<Task> read_lines(const std::string& path, const std::string& what);

}  // namespace program
