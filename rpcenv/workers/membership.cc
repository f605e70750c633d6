#include "rpcenv/workers/membership.h"

#include "rpcenv/calls/internal.capnp.h"
#include "rpcenv/calls/ref_state.h"

namespace rpcenv::detail {
namespace {

// Ends the worker's env when the driver says so, or has gone.
class MemberEndpoint final : public ThreadSafeRpcEndpoint {
 public:
  MemberEndpoint(RpcEnv& handle, PeerId driver, std::function<void(const std::string&)> on_driver_lost)
      : ThreadSafeRpcEndpoint(handle), driver_(driver), on_driver_lost_(std::move(on_driver_lost)) {
    receive<wire::StopWorker>([this](const Message<wire::StopWorker>& /*order*/, const Peer& sender) {
      if (sender.id == driver_) env().shutdown();
    });
  }

  void on_disconnected(const Peer& peer, const RpcError& why) override {
    if (peer.id == driver_) why.code() == ErrorCode::peer_lost ? on_driver_lost_(why.what()) : env().shutdown();
  }

 private:
  const PeerId driver_;
  const std::function<void(const std::string&)> on_driver_lost_;
};

}  // namespace

void run_member(EnvCore& core, RpcEnv& env, const Ticket& ticket, int pid, const Serve& serve,
                std::function<void(const std::string& why)> on_driver_lost) {
  const RpcEndpointRef control = core.add_own_endpoint(
      "rpcenv.worker", std::make_shared<MemberEndpoint>(env, ticket.driver, std::move(on_driver_lost)));
  const RpcEndpointRef group(std::make_shared<RefState>(core.caller().share(), ticket.group, ticket.driver,
                                                        ticket.address, ticket.address, ticket.machine, 0, true));
  group.ask_sync(make_message<wire::AttachWorker>([&](wire::AttachWorker::Builder attach) {
    attach.setToken(ticket.token);
    attach.setPid(pid);
    control.write_to(attach.initControl());
  }));
  serve(env, WorkerInfo(ticket.index, group));
  if (!core.state().is_stopping()) group.send(make_message<wire::WorkerReady>());
  env.await_termination();
}

}  // namespace rpcenv::detail
