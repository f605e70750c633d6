#include "rpcenv/sim/virtual_launcher.h"

#include <optional>

#include "rpcenv/workers/membership.h"

namespace rpcenv::sim {
namespace {

void run_worker(const Node& node, const detail::Ticket& ticket, const Serve& serve, const Launcher::Launch& launch) {
  detail::EnvCore& core = *node.core;
  const auto failure = std::make_shared<std::string>();
  try {
    run_member(core, *node.env, ticket, 0, serve, [&core, failure](const std::string& why) {
      *failure = "this worker has lost its driver: " + why;
      core.shutdown(detail::orphan_shutdown);
    });
  } catch (...) {
    *failure = fmt::format("this worker cannot join: {}", RpcError::from(std::current_exception()).what());
    core.shutdown(detail::orphan_shutdown);
    core.await_termination();
  }
  if (core.state().has_crashed()) return launch.on_end("killed by signal 9 (SIGKILL)", "");
  launch.on_end(failure->empty() ? "exit status 0" : "exit status 1", *failure);
}

class VirtualLauncher final : public Launcher {
 public:
  VirtualLauncher(Scheduler& scheduler, Hosts& hosts, Serve serve)
      : scheduler_(scheduler), hosts_(hosts), serve_(std::move(serve)) {}

  Kill start(Launch launch) override {
    const auto ticket = detail::Ticket::parse(launch.input);
    const Node& node = hosts_.start_worker(host_.value_or(hosts_.size()), ticket.conf);
    host_ = node.host;
    scheduler_.start_thread(&node.process(), "main", [&node, ticket, serve = serve_, launch = std::move(launch)] {
      run_worker(node, ticket, serve, launch);
    });
    return [&hosts = hosts_, &node] { hosts.crash(node); };
  }
  bool leaves_machine() const override { return false; }

 private:
  Scheduler& scheduler_;
  Hosts& hosts_;
  const Serve serve_;
  std::optional<HostId> host_;
};

}  // namespace

std::shared_ptr<Launcher> make_virtual_launcher(Scheduler& scheduler, Hosts& hosts, Serve serve) {
  return std::make_shared<VirtualLauncher>(scheduler, hosts, std::move(serve));
}

}  // namespace rpcenv::sim
