// The launchers of <rpcenv/launcher.h>. Each builds a command line for a child process.
#include <cstdlib>
#include <filesystem>

#include <rpcenv/launcher.h>
#include <rpcenv/rpc_error.h>

#include "rpcenv/workers/child_process.h"
#include "serialization/base/text.h"

namespace rpcenv {
namespace {

// The far end of ssh. Its arguments are the program, a fallback for that, and the program's own. sshd sends no signal
// when a connection ends, so a loop writes null bytes until that fails, and then kills the session's processes. That
// ends even a worker that is frozen, or that never reads its input. It is one line, for a login shell such as csh.
constexpr std::string_view far_script =
    R"sh(p=$1; [ -e "$p" ] || p=$2; shift 2; )sh"
    R"sh((trap '' PIPE; while printf '\0' >&2; do sleep 1; done; trap '' TERM; kill 0; sleep 3; kill -9 0) </dev/null >/dev/null & )sh"
    R"sh(trap : TERM; "$p" "$@"; s=$?; trap '' TERM; kill 0; exit $s)sh";

class ChildLauncher final : public Launcher {
 public:
  enum class Reach : std::uint8_t { local, remote, tunnel };

  ChildLauncher(std::string name, Command command, Reach reach)
      : name_(std::move(name)), command_(std::move(command)), reach_(reach) {}

  Kill start(Launch launch) override {
    return start_child(*thread_, command_, std::move(launch), reach_ == Reach::tunnel);
  }
  std::string name() const override { return name_; }
  bool leaves_machine() const override { return reach_ != Reach::local; }

 private:
  const std::string name_;
  const Command command_;
  const Reach reach_;
  const std::shared_ptr<detail::LaunchThread> thread_ = detail::launch_thread();
};

Command worker_command(Command program) {
  if (program.empty()) program.emplace_back();
  if (program[0].empty()) program[0] = std::filesystem::read_symlink("/proc/self/exe");
  program.emplace_back(worker_argument);
  return program;
}

// As one word for sh, and for csh and fish too, which give '!' and '\' a meaning inside quotes.
std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char c : text)
    word += c == '\'' || c == '\\' || c == '!' ? std::string{'\'', '\\', c, '\''} : std::string{c};
  return word + '\'';
}

}  // namespace

Launchers launch_local(std::size_t count, const Command& program) {
  return {count, std::make_shared<ChildLauncher>("local", worker_command(program), ChildLauncher::Reach::local)};
}

Launchers launch_command(std::size_t count, const Command& command, const Command& program) {
  if (command.empty()) throw RpcError(ErrorCode::invalid_argument, "launch_command needs a command");
  Command whole = worker_command(program);
  whole.insert(whole.begin(), command.begin(), command.end());
  return {count, std::make_shared<ChildLauncher>(std::filesystem::path(command[0]).filename(), std::move(whole),
                                                 ChildLauncher::Reach::remote)};
}

Launchers launch_ssh(const std::vector<std::string>& hosts, const Command& program, const std::string& ssh) {
  Command far = worker_command(program);
  const bool is_own = program.empty() || program[0].empty();
  far.insert(far.begin() + 1, is_own ? std::filesystem::path(far[0]).filename().native() : far[0]);
  std::string far_command = "exec sh -c " + shell_word(far_script) + " sh";
  for (const std::string& word : far) far_command += ' ' + shell_word(word);

  const char* variable = std::getenv("RPCENV_SSH");  // NOLINT(concurrency-mt-unsafe)
  const std::string client = !ssh.empty() ? ssh : variable != nullptr && *variable != '\0' ? variable : "ssh";
  Launchers launchers;
  for (const std::string& host : hosts) {
    if (host.empty() || host.starts_with('-') || host != printable(host))
      throw RpcError(ErrorCode::invalid_argument, quote(host) + " cannot be a host for ssh");
    // As a connection's master, it would take other sessions with it when it is killed.
    Command command{"/bin/sh",
                    "-c",
                    "exec " + client + R"( "$@")",
                    "sh",
                    "-T",
                    "-oBatchMode=yes",
                    "-oControlMaster=no",
                    "-oRemoteCommand=none",
                    "-oConnectTimeout=15",
                    "--",
                    host,
                    far_command};
    launchers.push_back(std::make_shared<ChildLauncher>(host.starts_with("ssh://") ? host.substr(6) : host,
                                                        std::move(command), ChildLauncher::Reach::tunnel));
  }
  return launchers;
}

}  // namespace rpcenv
