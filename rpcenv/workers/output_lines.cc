#include "rpcenv/workers/output_lines.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <climits>

#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <fmt/format.h>

namespace rpcenv::detail {
namespace {

// A write of up to this size is not mixed with others, and does not block a pipe that has polled as writable.
constexpr std::size_t longest_line = PIPE_BUF;
constexpr std::size_t lines_kept = 5;
constexpr std::size_t longest_kept_line = 300;
constexpr std::chrono::milliseconds between_tries(5);

}  // namespace

boost::asio::awaitable<void> OutputLines::run() {
  namespace asio = boost::asio;
  asio::steady_timer pause(pipe.get_executor());
  for (boost::system::error_code error;;) {
    if (!flush()) {
      pause.expires_after(between_tries);
      co_await pause.async_wait(asio::use_awaitable);
      continue;
    }
    if (!pipe.is_open()) break;
    // It reads only after the wait, so that `finish` misses no bytes that are under way.
    co_await pipe.async_wait(asio::posix::descriptor_base::wait_read, redirect_error(asio::use_awaitable, error));
    if (pipe.is_open()) read_some();
  }
}

// Closes the pipe at its end.
bool OutputLines::read_some() {
  std::array<char, longest_line> bytes{};
  boost::system::error_code error;
  take({bytes.data(), pipe.read_some(boost::asio::buffer(bytes), error)});
  if (error && error != boost::asio::error::would_block) {
    pipe.close();
    if (!line_.empty()) end_line();
  }
  return !error;
}

void OutputLines::take(std::string_view bytes) {
  for (const char c : bytes) {
    if (c == '\n' || prefix_.size() + line_.size() + 1 == longest_line) end_line();
    if (c != '\n' && c != '\0') line_ += c;
  }
}

void OutputLines::end_line() {
  if (line_.ends_with('\r')) line_.pop_back();
  if (!is_held_) unwritten_.append(prefix_).append(line_) += '\n';
  if (!line_.empty()) last_lines_.push_back(line_.substr(0, longest_kept_line));
  if (last_lines_.size() > lines_kept) last_lines_.pop_front();
  line_.clear();
}

void OutputLines::release() {
  is_held_ = false;
  for (const std::string& line : std::exchange(last_lines_, {})) unwritten_.append(prefix_).append(line) += '\n';
  flush();
}

std::string OutputLines::finish() {
  // A grandchild may have the pipe and go on writing, so this takes at most what the pipe holds.
  int left = pipe.is_open() ? ::fcntl(pipe.native_handle(), F_GETPIPE_SZ) : 0;
  while (left > 0 && read_some()) left -= static_cast<int>(longest_line);
  pipe.close();
  if (!line_.empty()) end_line();
  flush();
  return fmt::to_string(fmt::join(last_lines_, " | "));
}

// False if standard error has no room for the rest. What it refuses for good is dropped.
bool OutputLines::flush() {
  for (pollfd errors{STDERR_FILENO, POLLOUT, 0}; !unwritten_.empty() && ::poll(&errors, 1, 0) > 0;) {
    const ssize_t written = ::write(STDERR_FILENO, unwritten_.data(), unwritten_.rfind('\n', longest_line - 1) + 1);
    if (written < 0 && errno == EAGAIN) break;
    unwritten_.erase(0, written < 0 ? std::string::npos : static_cast<std::size_t>(written));
  }
  return unwritten_.empty();
}

}  // namespace rpcenv::detail
