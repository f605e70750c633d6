#include "os/shell.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <stdexcept>

namespace program {
namespace {

namespace fs = std::filesystem;

bool is_program(const fs::path& path) { return ::access(path.c_str(), X_OK) == 0 && fs::is_regular_file(path); }

std::string find_shell(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    if (is_program(name)) return name;
    throw std::runtime_error("its shell, " + name + " (--shell), is not a program on this machine");
  }
  if (std::string found = find_in_path(name); !found.empty()) return found;
  throw std::runtime_error("its shell, " + name + " (--shell), is not in the PATH of this executor");
}

}  // namespace

std::string find_in_path(const std::string& name) {
  const char* folders =
      std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe): nothing changes it once there are threads
  std::istringstream list(folders == nullptr ? "/usr/bin:/bin" : folders);
  for (std::string folder; std::getline(list, folder, ':');) {
    if (is_program(fs::path(folder) / name)) return fs::path(folder) / name;
  }
  return {};
}

Shell::Shell(const std::string& name) : path_(name.empty() ? "/bin/sh" : fs::absolute(find_shell(name))) {}

std::vector<std::string> Shell::arguments_for(const std::string& command) const {
  const std::string name = fs::path(path_).filename();
  // Only where it would be taken for an option, since fish and csh would run the "--".
  if (command.starts_with('-') || command.starts_with('+')) return {name, "-c", "--", command};
  return {name, "-c", command};
}

}  // namespace program
