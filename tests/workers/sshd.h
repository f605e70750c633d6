#pragma once

#include <optional>
#include <string>

#include "tests/support/process.h"
#include "tests/support/proxy.h"

namespace test {

/// A real sshd on loopback, with keys and settings of its own, behind a relay. It allows no forwarding, and its logins
/// print on both streams. To `ssh()` every host is this one, except "down", and "locked", which refuses the login.
class Sshd {
 public:
  Sshd();
  ~Sshd() noexcept = default;

  /// The shell command to use in place of ssh.
  std::string ssh() const { return "ssh -F " + folder / "ssh_config"; }
  /// Where a login starts. Its `bin` is in the login's PATH.
  Folder folder;

 private:
  Port port_;
  Port closed_port_;

 public:
  Proxy link{port_.number()};

 private:
  std::optional<Process> server_;
};

/// The ids of the running processes that have `text` in their command lines.
std::vector<pid_t> processes_naming(const std::string& text);

}  // namespace test
