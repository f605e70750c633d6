#include "os/child.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <memory>
#include <utility>

#include "os/limits.h"

namespace program {
namespace {

std::vector<char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// Found once, as asking costs a system call for each signal.
const std::vector<int>& ignored_signals() {
  static const std::vector<int> ignored = [] {
    std::vector<int> numbers;
    for (int number = 1; number < NSIG; ++number) {
      if (number != SIGHUP && is_ignored(number)) numbers.push_back(number);
    }
    return numbers;
  }();
  return ignored;
}

// As vfork does, since a fork would copy the page tables for every task. ThreadSanitizer can follow only a fork.
#ifdef __SANITIZE_THREAD__
constexpr int share_memory = 0;
#else
constexpr int share_memory = CLONE_VM;
#endif

using Stack = std::array<std::byte, std::size_t{64} << 10U>;

struct Launch {
  const Child::Command& command;
  std::vector<char*> arguments;
  std::vector<char*> environment;
  const std::vector<int>& ignored;
  int null;
  int error = 0;
};

int become(Launch& launch) {
  launch.command.leads_session ? ::setsid() : ::setpgid(0, 0);
  if (launch.command.before_exec) launch.command.before_exec();
  if (launch.command.working_folder >= 0 && ::fchdir(launch.command.working_folder) != 0) {
    launch.error = errno;
    return 127;
  }
  for (int target = 0; const int source : launch.command.descriptors) {
    source == target ? ::fcntl(target, F_SETFD, 0) : ::dup2(source < 0 ? launch.null : source, target);
    ++target;
  }
  restore_descriptor_limit();
  for (const int number : launch.ignored) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  ::execve(launch.command.program.c_str(), launch.arguments.data(), launch.environment.data());
  launch.error = errno;
  return 127;
}

}  // namespace

std::vector<std::string> own_environment() {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);
  return variables;
}

// Not posix_spawn, which has no step of ours between the new group and the program. The pidfd comes with the process,
// since one that was refused afterwards would leave a program that has begun and cannot be followed.
Child::Child(const Command& command) {
  static const Descriptor null(checked(::open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null"));
  Launch launch{command, pointers_to(command.arguments), pointers_to(command.environment), ignored_signals(), null};
  const auto stack = std::make_unique_for_overwrite<Stack>();
  const auto main = [](void* launch) { return become(*static_cast<Launch*>(launch)); };
  int ended = -1;
  const pid_t id = ::clone(main, stack->end(), share_memory | CLONE_VFORK | CLONE_PIDFD | SIGCHLD, &launch, &ended);
  id_ = checked(id, "start a process");
  ended_ = Descriptor(ended);
  if (launch.error == 0) return;
  reap();
  errno = launch.error;
  throw_errno("start " + command.program);
}

Child::~Child() {
  if (id_ == 0) return;
  ::kill(-id_, SIGKILL);
  reap();
}

std::optional<std::string> Child::reap() {
  int status = 0;
  ::waitpid(std::exchange(id_, 0), &status, 0);
  if (WIFSIGNALED(status)) {
    const char* name = ::sigabbrev_np(WTERMSIG(status));
    return "killed by signal " + std::to_string(WTERMSIG(status)) +
           (name == nullptr ? "" : " (SIG" + std::string(name) + ")");
  }
  if (WEXITSTATUS(status) == 0) return std::nullopt;
  return "exit status " + std::to_string(WEXITSTATUS(status));
}

}  // namespace program
