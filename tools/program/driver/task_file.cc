#include "driver/task_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <stdexcept>
#include <utility>

#include "os/system.h"

namespace program {
namespace {

class Parser {
 public:
  explicit Parser(std::string name) : name_(std::move(name)) {}

  void take(char c) {
    const char previous = std::exchange(previous_, c);
    if (c == '\r' || c == '\n') return c == '\n' && previous == '\r' ? void() : end_line();
    if (c == '\0') refuse("is binary or UTF-16; save it as UTF-8 text");
    if (line_.size() == max_command) refuse("has a line of over " + std::to_string(max_command) + " bytes");
    line_ += c;
  }

  std::vector<Task> finish() && {
    end_line();
    return std::move(tasks_);
  }

 private:
  void end_line() {
    // On any line, since files get joined.
    if (line_.starts_with(byte_order_mark)) line_.erase(0, byte_order_mark.size());
    const std::size_t first = line_.find_first_not_of(" \t\f\v");
    if (first != std::string::npos && line_[first] != '#') tasks_.push_back({number_, line_});
    line_.clear();
    ++number_;
  }

  [[noreturn]] void refuse(const std::string& why) const {
    throw std::runtime_error(name_ + ", line " + std::to_string(number_) + ": the file " + why);
  }

  const std::string name_;
  std::vector<Task> tasks_;
  std::string line_;
  std::size_t number_ = 1;
  char previous_ = '\n';
};

}  // namespace

std::vector<Task> read_lines(const std::string& path, const std::string& what) {
  const std::string name = path == "-" ? "standard input" : path;
  const std::string action = "read the " + what + " in " + name;
  const Descriptor file(checked(path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY), action));
  Parser parser(name);
  std::string buffer(std::size_t{64} << 10U, '\0');
  while (const ssize_t bytes = checked(::read(file, buffer.data(), buffer.size()), action)) {
    for (const char c : std::string_view(buffer).substr(0, bytes)) parser.take(c);
  }
  return std::move(parser).finish();
}

}  // namespace program
