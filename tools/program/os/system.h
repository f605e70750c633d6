// Descriptors, and the errors of system calls.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <kj/io.h>

namespace program {

using Descriptor = kj::AutoCloseFd;

/// Throws `std::system_error` for `errno`, saying "cannot ACTION".
[[noreturn]] void throw_errno(const std::string& action);

/// `result`, unless it is negative.
template <typename Result>
Result checked(Result result, std::string_view action) {
  if (result < 0) throw_errno(std::string(action));
  return result;
}

/// `what` names the descriptor in an error.
void write_all(int descriptor, std::string_view bytes, std::string_view what);

bool is_ignored(int signal);

/// TMPDIR, or else /tmp.
std::filesystem::path temporary_folder();

struct Pipe {
  Pipe();
  Descriptor read_end;
  Descriptor write_end;
};

/// Keeps the standard descriptors from being reused if they are closed, and the others from reaching children.
void tidy_inherited_descriptors();

}  // namespace program
