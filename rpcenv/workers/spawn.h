// The system calls that start and reap a worker's process.
#pragma once

#include <sys/types.h>

#include <array>
#include <string>

#include <rpcenv/launcher.h>

namespace rpcenv::detail {

/// Starts `command` with these standard descriptors and no others, as the leader of a process group or else of a
/// session. It is killed when the calling thread ends. If the program cannot be run, the process says so and exits with
/// status 127. The caller must have all signals blocked. Throws `std::system_error`.
pid_t spawn(Command command, const std::array<int, 3>& standard, bool leads_session);

/// Kills the process's group, waits for the process, and returns how it ended, such as "exit status 3".
std::string kill_and_reap(pid_t process);

/// `result`, unless it is negative. Then it throws `std::system_error` for `errno`.
int checked(long result, const char* action);

}  // namespace rpcenv::detail
