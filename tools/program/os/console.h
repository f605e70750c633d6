#pragma once

#include <cstddef>
#include <mutex>
#include <string>
#include <string_view>

#include "os/text.h"

namespace program {

/// Standard output and error, with a progress bar below them if standard error is a terminal. Any thread may call it.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { clear_bar(); }

  /// One line of the program's own, on standard error.
  void say(std::string_view line);
  /// The same, unless a task's output has left a line open. Then it returns false.
  bool say_between_lines(std::string_view line);
  /// Passes bytes on as they are. Throws `std::system_error`.
  void pass_on(int descriptor, std::string_view bytes);

  bool shows_progress() const { return errors_are_terminal_; }
  void show_progress(std::size_t done, std::size_t total, std::string_view note);

 private:
  void clear_bar();

  const bool errors_are_terminal_;
  const bool output_is_terminal_;
  std::mutex mutex_;
  bool has_bar_ = false;
  bool is_inside_line_ = false;  // Which the bar must not overwrite, nor a line of ours continue.
};

}  // namespace program
