#include "os/limits.h"

#include <sys/resource.h>

#include <array>
#include <new>
#include <string_view>
#include <system_error>

namespace program {
namespace {

rlimit current_limit() noexcept {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return limit;
}

const rlimit users_limit = current_limit();

}  // namespace

void raise_descriptor_limit() {
  const rlimit raised{users_limit.rlim_max, users_limit.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &raised);
}

void restore_descriptor_limit() { ::setrlimit(RLIMIT_NOFILE, &users_limit); }

std::size_t users_descriptor_limit() { return users_limit.rlim_cur; }

std::size_t descriptor_limit() { return current_limit().rlim_cur; }

// By its text, since the library's errors keep no errno.
std::string with_limit_named(std::string error) {
  const auto text_of = [](int number) { return std::generic_category().message(number); };
  const std::array<std::pair<std::string, std::string_view>, 6> limits{{
      {text_of(ENFILE), "the system's limit on open files, fs.file-max"},
      {text_of(EMFILE), "the limit on open files, ulimit -n"},
      {text_of(EAGAIN),
       "the limit on processes and threads, ulimit -u or the cgroup's pids.max, or on their stacks, ulimit -v"},
      {text_of(ENOMEM), "the limit on memory, ulimit -v"},
      {std::bad_alloc().what(), "the limit on memory, ulimit -v"},
      {text_of(EFBIG), "the limit on the size of a file, ulimit -f"},
  }};
  for (const auto& [text, limit] : limits) {
    if (error.find(text) != std::string::npos) return error.append(" (see ").append(limit).append(")");
  }
  return error;
}

}  // namespace program
