#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "os/system.h"

namespace program {

/// This process's environment, as NAME=VALUE.
std::vector<std::string> own_environment();

/// A child process that leads a process group of its own. Destroying it kills that group.
class Child {
 public:
  struct Command {
    std::string program;
    std::vector<std::string> arguments;  ///< With its name first.
    const std::vector<std::string>& environment;
    std::vector<int> descriptors;  ///< These become its 0, 1, 2 and so on. For -1 it gets /dev/null.
    int working_folder = -1;       ///< A descriptor, or -1 for our own.
    /// Runs in the child, which shares our memory then: so system calls only.
    std::function<void()> before_exec = {};
    bool leads_session = false;  ///< Then it has no controlling terminal either.
  };

  /// It starts with no signal blocked, none ignored but SIGHUP under nohup, and with the user's limit on descriptors.
  /// Throws `std::system_error`.
  explicit Child(const Command& command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t id() const { return id_; }
  /// Readable once the process has ended. Its group keeps its number until `reap`.
  int ended_descriptor() const { return ended_; }
  /// Waits for the end, and returns what went wrong, such as "exit status 3", if anything did.
  std::optional<std::string> reap();

 private:
  pid_t id_ = 0;
  Descriptor ended_;
};

}  // namespace program
