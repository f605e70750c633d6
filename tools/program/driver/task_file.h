#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace program {

struct Task {
  std::size_t line;
  std::string command;
};

/// The commands in `path`, or in standard input for "-". Throws, naming the file, if it is not text.
std::vector<Task> read_tasks(const std::string& path);

}  // namespace program
