#include "rpcenv/workers/spawn.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <system_error>

#include <fmt/core.h>

namespace rpcenv::detail {
namespace {

// It shares the parent's memory, so it makes only system calls.
[[noreturn]] void become(char* const* arguments, const std::array<int, 3>& standard, bool leads_session, pid_t parent) {
  leads_session ? ::setsid() : ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) ::_exit(1);
  for (int target = 0; const int source : standard) ::dup2(source, target++);
  ::syscall(SYS_close_range, standard.size(), ~0U, 0);
  for (int number = 1; number < NSIG; ++number) {
    if (std::signal(number, SIG_DFL) == SIG_IGN && number == SIGHUP) std::signal(number, SIG_IGN);  // Under nohup.
  }
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  ::execvp(arguments[0], arguments);
  for (const char* text : std::array<const char*, 4>{"cannot run ", arguments[0], ": ", ::strerrordesc_np(errno)})
    std::ignore = ::write(STDERR_FILENO, text, std::strlen(text));
  ::_exit(127);
}

std::string name_of_signal(int number) {
  const char* name = ::sigabbrev_np(number);
  return name == nullptr ? fmt::format("signal {}", number) : fmt::format("signal {} (SIG{})", number, name);
}

}  // namespace

int checked(long result, const char* action) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), fmt::format("cannot {}", action));
  return static_cast<int>(result);
}

pid_t spawn(Command command, const std::array<int, 3>& standard, bool leads_session) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const pid_t parent = ::getpid();
  // posix_spawn cannot set the death signal, and fork would copy the driver's page tables.
  const pid_t child = ::vfork();
  if (child == 0) become(arguments.data(), standard, leads_session, parent);
  return checked(child, "start a process");
}

std::string kill_and_reap(pid_t process) {
  ::kill(-process, SIGKILL);
  int status = 0;
  if (::waitpid(process, &status, 0) < 0) return "with a status that another part of the driver has taken";
  if (WIFSIGNALED(status)) return "killed by " + name_of_signal(WTERMSIG(status));
  const int code = WEXITSTATUS(status);
  const bool is_from_shell = code > 128 && code <= 128 + SIGSYS;
  return fmt::format("exit status {}{}", code, is_from_shell ? ", as after " + name_of_signal(code - 128) : "");
}

}  // namespace rpcenv::detail
