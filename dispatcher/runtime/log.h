// Writes log lines to glog on a thread that exists only while lines wait. The caller may hold a lock or be an I/O
// thread, and a sink or a full pipe may block for ever.
#pragma once

#include <string>

namespace rpcenv {

/// These never block. Past 1,024 lines that wait, further ones are only counted.
void log_warning(std::string line) noexcept;
/// Only if `is_verbose`.
void log_note(std::string line) noexcept;

/// Whether glog's verbosity is 1 or more.
bool is_verbose();

/// Waits until all lines so far are written, unless one has been stuck for a second.
void flush_log() noexcept;

}  // namespace rpcenv
