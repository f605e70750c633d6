#include "tests/workers/sshd.h"

#include <unistd.h>

#include <fstream>

#include <fmt/core.h>

#include "tests/support/errors.h"
#include "tests/support/waiting.h"

namespace test {

Sshd::Sshd() {
  const std::string& here = folder.path();
  // As root it needs PAM, since root's password may be locked, and a folder to confine itself to.
  const bool is_root = ::geteuid() == 0;
  if (is_root) std::filesystem::create_directories("/run/sshd");
  folder.write(
      "login",
      fmt::format(
          "cd {0}; PATH={0}/bin:$PATH; . ./sanitizers; printf 'Welcome!\\nno newline'; echo Mind the quota >&2\n"
          "exec sh -c \"$SSH_ORIGINAL_COMMAND\"\n",
          here));
  folder.write(
      "sshd_config",
      fmt::format("ListenAddress 127.0.0.1:{1}\nHostKey {0}/host\nAuthorizedKeysFile {0}/user.pub\nPidFile none\n"
                  "StrictModes no\nUsePAM {2}\nDisableForwarding yes\nKexAlgorithms curve25519-sha256\n"
                  "SetEnv HOME={0}\nForceCommand exec sh {0}/login\n",
                  here, port_.number(), is_root ? "yes" : "no"));
  folder.write("ssh_config",
               fmt::format("Host down\nPort {2}\nHost locked\nPubkeyAuthentication no\n"
                           "Host *\nHostName 127.0.0.1\nPort {1}\nIdentityFile {0}/user\nIdentitiesOnly yes\n"
                           "HostKeyAlias test\nUserKnownHostsFile {0}/known_hosts\n",
                           here, link.address().port(), closed_port_.number()));
  server_.emplace(folder,
                  "export -p | grep SAN_OPTIONS > sanitizers; for key in host user; do ssh-keygen -q -t ed25519 -N '' "
                  "-f $key; done; "
                  "echo test $(cat host.pub) > known_hosts; exec /usr/sbin/sshd -D -e -f $PWD/sshd_config");
  const auto is_listening = [this] { return bool(has_all(server_->errors(), {"listening"})); };
  if (!eventually([&] { return is_listening() || server_->has_ended(); }) || !is_listening())
    throw std::runtime_error("sshd does not start: " + server_->errors());
}

std::vector<pid_t> processes_naming(const std::string& text) {
  std::vector<pid_t> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    std::string arguments;
    std::getline(std::ifstream(entry.path() / "cmdline"), arguments, '\x7f');
    const std::string name = entry.path().filename();
    if (std::isdigit(name[0]) != 0 && arguments.find(text) != std::string::npos) found.push_back(std::stoi(name));
  }
  return found;
}

}  // namespace test
