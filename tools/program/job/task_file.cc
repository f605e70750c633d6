#include "job/task_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <stdexcept>
#include <utility>

namespace program {

TaskFile::TaskFile(const std::string& path, const std::string& what)
    : name_(path == "-" ? "standard input" : path),
      action_("read the " + what + " in " + name_),
      file_(
          checked(path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC),
                  action_)) {}

bool TaskFile::is_stream() const {
  struct stat status {};
  return ::fstat(file_, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || ::isatty(file_) == 1);
}

std::deque<Task> TaskFile::read_some() {
  std::deque<Task> tasks;
  read_into(tasks);
  return tasks;
}

std::deque<Task> TaskFile::read_all() {
  std::deque<Task> tasks;
  while (!has_ended()) read_into(tasks);
  return tasks;
}

void TaskFile::read_into(std::deque<Task>& tasks) {
  std::string bytes(std::size_t{64} << 10U, '\0');
  bytes.resize(checked(::read(file_, bytes.data(), bytes.size()), action_));
  for (const char c : bytes) {
    if (std::exchange(previous_, c) == '\r' && c == '\n') continue;
    if (c == '\0') refuse("is binary or UTF-16; save it as UTF-8 text");
    c == '\r' || c == '\n' ? end_line(tasks) : line_.push_back(c);
    if (line_.size() > max_command) refuse("has a line of over " + std::to_string(max_command) + " bytes");
  }
  if (!bytes.empty()) return;
  end_line(tasks);
  file_ = nullptr;
}

void TaskFile::end_line(std::deque<Task>& tasks) {
  // On any line, since files get joined.
  if (line_.starts_with(byte_order_mark)) line_.erase(0, byte_order_mark.size());
  const std::size_t first = line_.find_first_not_of(" \t\f\v");
  if (first != std::string::npos && line_[first] != '#') tasks.push_back({++count_, line_number_, line_});
  line_.clear();
  ++line_number_;
}

void TaskFile::refuse(const std::string& why) const {
  throw std::runtime_error(name_ + ", line " + std::to_string(line_number_) + ": the file " + why);
}

}  // namespace program
