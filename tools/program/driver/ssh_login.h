#pragma once

#include <optional>
#include <string>
#include <vector>

namespace program {

/// Where to start one executor. As for GNU parallel's -S, it is written [SLOTS/][COMMAND ][USER@]HOST[:PORT].
struct SshLogin {
  std::optional<int> slots;
  std::string command;  ///< In place of ssh, or empty.
  std::string host;     ///< As ssh takes it, or ":" for this machine.
};

/// Those of --ssh, and then those of --ssh-file. Throws, naming a bad one.
std::vector<SshLogin> read_ssh_logins(const std::vector<std::string>& given, const std::optional<std::string>& file);

}  // namespace program
