// How the processes of a `WorkerGroup` are started. docs/workers.md teaches it.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <rpcenv/rpc_address.h>

namespace rpcenv {

/// The last argument of a worker's command line, by which `run_if_worker` knows that it is in one.
inline constexpr std::string_view worker_argument = "--rpcenv-worker";

/// Starts a worker's process. A group calls it from one thread, so it should not block for long.
class Launcher {
 public:
  /// One process to start. Later releases add members at the end only.
  struct Launch {
    std::string name;   ///< The worker's.
    std::string input;  ///< For its standard input, which must then stay open. It holds secrets.
    RpcAddress driver;  ///< Where this machine reaches the driver, for a launcher that makes a tunnel.
    /// Call it once, from any thread, when the process has ended. `how` is such as "exit status 3".
    std::function<void(std::string how, std::string last_output)> on_end;
  };
  /// Kills the process. It may race with the process's end.
  using Kill = std::function<void()>;

  virtual ~Launcher() = default;

  /// Runs the program with `worker_argument` last. An exception counts as the end of the process.
  virtual Kill start(Launch launch) = 0;
  /// The first part of a worker's name, such as its host.
  virtual std::string name() const { return "worker"; }
  /// Whether the process may run on another machine. If so, the driver needs a secret or certificates.
  virtual bool leaves_machine() const { return true; }
};

/// One launcher for each place in a group. They may differ, and one may serve many places.
using Launchers = std::vector<std::shared_ptr<Launcher>>;

/// A program and its arguments. No program, or an empty one, stands for the driver's own.
using Command = std::vector<std::string>;

/// Workers that are children of this process, with its environment and working directory.
Launchers launch_local(std::size_t count, const Command& program = {});

/// One worker for each of `hosts`, which are ssh's destinations. Its connection to the driver goes through ssh.
/// The driver's own program is looked for at the same path, and then in the far host's `PATH`. `ssh` is a shell command
/// to use in place of `$RPCENV_SSH` or else "ssh". Throws `invalid_argument` if a host is empty or begins with '-'.
Launchers launch_ssh(const std::vector<std::string>& hosts, const Command& program = {}, const std::string& ssh = {});

/// Workers that `command` starts. It must run its further arguments, pass standard input on, and end when they do.
/// They must be able to reach the driver's address. Throws `invalid_argument` if `command` is empty.
Launchers launch_command(std::size_t count, const Command& command, const Command& program = {});

}  // namespace rpcenv
