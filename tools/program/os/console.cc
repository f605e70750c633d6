#include "os/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "os/system.h"

namespace program {
namespace {

constexpr std::string_view erase_line = "\r\x1b[K";
constexpr std::size_t bar_width = 24;

// There is nowhere to report a failure of this.
void write_errors(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stderr); }

}  // namespace

Console::Console()
    : errors_are_terminal_(::isatty(STDERR_FILENO) == 1), output_is_terminal_(::isatty(STDOUT_FILENO) == 1) {}

void Console::say(std::string_view line) {
  const std::lock_guard lock(mutex_);
  clear_bar();
  write_errors((std::exchange(is_inside_line_, false) ? "\nrpcenv: " : "rpcenv: ") + printable(line) + '\n');
}

bool Console::say_between_lines(std::string_view line) {
  const std::lock_guard lock(mutex_);
  if (is_inside_line_) return false;
  clear_bar();
  write_errors("rpcenv: " + printable(line) + '\n');
  return true;
}

void Console::pass_on(int descriptor, std::string_view bytes) {
  const bool is_output = descriptor == STDOUT_FILENO;
  const bool shares_lines = !is_output || (output_is_terminal_ && errors_are_terminal_);
  const auto set_inside_line = [&](bool is_inside) {
    if (!shares_lines) return;
    const std::lock_guard lock(mutex_);
    clear_bar();
    is_inside_line_ = is_inside;
  };
  // The write may block for as long as its reader likes, so it takes no lock.
  set_inside_line(true);
  write_all(descriptor, bytes, is_output ? "standard output" : "standard error");
  set_inside_line(!bytes.ends_with('\n'));
}

void Console::show_progress(std::size_t done, std::size_t total, std::string_view note) {
  const std::lock_guard lock(mutex_);
  if (!errors_are_terminal_ || is_inside_line_ || total == 0) return;
  const std::size_t filled = bar_width * done / total;
  std::string line = '[' + std::string(filled, '#') + std::string(bar_width - filled, '.') + "] " + std::string(note);
  if (winsize size{}; ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    line.resize(std::min<std::size_t>(line.size(), size.ws_col - 1));
  }
  write_errors(std::string(erase_line) + line);
  has_bar_ = true;
}

void Console::clear_bar() {
  if (std::exchange(has_bar_, false)) write_errors(std::string(erase_line));
}

}  // namespace program
