#pragma once

#include <memory>

#include <rpcenv/launcher.h>

namespace rpcenv::detail {

/// The one thread that starts and follows the children of all launchers. It lasts as long as a pointer to it, and its
/// end waits for the children's.
class LaunchThread;
/// Throws `io_error` if the system refuses it.
std::shared_ptr<LaunchThread> launch_thread();

/// Runs `command` as a child for `launch`, and passes its output on. With `has_tunnel` it is ssh, and its standard
/// input and output carry a `Tunnel` after the ticket. Whatever is left in its process group at its end is killed.
Launcher::Kill start_child(LaunchThread& thread, Command command, Launcher::Launch launch, bool has_tunnel);

}  // namespace rpcenv::detail
