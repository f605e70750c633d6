#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <string_view>

#include "os/system.h"

namespace program {

/// The most bytes that Linux passes as one argument.
inline constexpr std::size_t max_command = (std::size_t{128} << 10U) - 1;
inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

struct Task {
  std::size_t seq;  ///< Its number, from 1.
  std::size_t line;
  std::string command;
};

/// Roughly the most memory that `task` takes, from when it is read until it is printed.
inline std::size_t weight_of(const Task& task) { return 512 + task.command.size(); }

/// The lines of a file, or of standard input for "-", less blank ones and comments. It throws, naming the file and
/// `what` that should hold, if it is not text.
class TaskFile {
 public:
  TaskFile(const std::string& path, const std::string& what);

  /// Whether its lines come as another process or a person writes them.
  bool is_stream() const;
  int descriptor() const { return file_; }
  bool has_ended() const { return file_.get() < 0; }
  /// How many it has given.
  std::size_t count() const { return count_; }

  /// Those that one read completes.
  std::deque<Task> read_some();
  std::deque<Task> read_all();

 private:
  void read_into(std::deque<Task>& tasks);
  void end_line(std::deque<Task>& tasks);
  [[noreturn]] void refuse(const std::string& why) const;

  const std::string name_;
  const std::string action_;
  Descriptor file_;
  std::string line_;
  std::size_t line_number_ = 1;
  std::size_t count_ = 0;
  char previous_ = '\n';
};

}  // namespace program
