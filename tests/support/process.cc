#include "tests/support/process.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "tests/support/waiting.h"

namespace test {

Process::Process(const Folder& folder, const std::string& command) {
  const std::string set_up =
      R"(cd "$1" && PATH="$3:$PATH" && export HOME="$PWD" && unset RPCENV_SECRET && exec </dev/null >"$2/output" 2>"$2/errors" && set -- || exit; )";
  std::array<std::string, 7> words{"sh", "-c", set_up + command, "sh", folder.path(), logs_.path(), RPCENV_PROGRAM_DIR};
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  if (::posix_spawn(&id_, "/bin/sh", nullptr, nullptr, arguments.data(), environ) != 0)
    throw std::runtime_error("cannot start sh");
}

Process::~Process() {
  if (status_) return;
  ::kill(id_, SIGKILL);
  ::waitpid(id_, nullptr, 0);
}

void Process::signal(int number) const {
  if (!status_) ::kill(id_, number);
}

bool Process::has_ended() {
  if (int status = 0; !status_ && ::waitpid(id_, &status, WNOHANG) == id_) {
    status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
  return status_.has_value();
}

Process::Result Process::wait() {
  if (!eventually([this] { return has_ended(); })) throw std::runtime_error("the process does not end: " + errors());
  return {*status_, output(), errors()};
}

bool is_running(pid_t id) {
  const std::string status = read_file("/proc/" + std::to_string(id) + "/stat");
  return !status.empty() && status.find(") Z ") == std::string::npos;
}

}  // namespace test
