#include "os/system.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>

namespace program {

void throw_errno(const std::string& action) {
  throw std::system_error(errno, std::generic_category(), "cannot " + action);
}

void write_all(int descriptor, std::string_view bytes, std::string_view what) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {  // Whoever shares it has made it non-blocking.
      pollfd writable{descriptor, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      throw_errno("write to " + std::string(what));
    }
  }
}

bool is_ignored(int signal) {
  struct sigaction action {};
  return ::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

std::filesystem::path temporary_folder() {
  const char* chosen =
      std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe): nothing changes it once there are threads
  return chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
}

Pipe::Pipe() {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  read_end = Descriptor(ends[0]);
  write_end = Descriptor(ends[1]);
}

void tidy_inherited_descriptors() {
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(standard, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);  // A write to it still fails.
  }
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int descriptor = std::stoi(entry.path().filename());
    if (descriptor > STDERR_FILENO) ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  }
}

}  // namespace program
