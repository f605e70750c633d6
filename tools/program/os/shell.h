#pragma once

#include <string>
#include <vector>

namespace program {

/// The program with this name in PATH, or nothing.
std::string find_in_path(const std::string& name);

/// The program that runs a job's commands.
class Shell {
 public:
  /// A `name` with no slash is looked for in PATH, and an empty one is /bin/sh. Throws if it cannot be run.
  explicit Shell(const std::string& name);

  const std::string& path() const { return path_; }
  /// With its name first.
  std::vector<std::string> arguments_for(const std::string& command) const;

 private:
  std::string path_;
};

}  // namespace program
