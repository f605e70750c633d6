#include "rpcenv/sim/virtual_platform.h"

#include <boost/asio/detail/reactor.hpp>
#include <boost/asio/io_context.hpp>

#include "dispatcher/runtime/log.h"
#include "serialization/base/text.h"

namespace rpcenv::sim {

namespace asio = boost::asio;

// Strands and channels need a context too, and do no harm. Only timers and sockets give it a reactor.
struct VirtualPlatform::AsioContext {
  asio::io_context io;
  bool is_looked_at = false;
  bool has_reactor = false;
};

VirtualPlatform::VirtualPlatform(std::shared_ptr<World> world, HostId host, std::string name, const RpcConf& conf)
    : world_(std::move(world)),
      process_{std::move(name)},
      station_{host, process_, conf.host},
      advertised_port_(conf.advertised_port) {}

VirtualPlatform::~VirtualPlatform() = default;

std::unique_ptr<Network> VirtualPlatform::open_network(const NetworkOptions& options, Network::Warn /*warn*/) {
  auto network =
      std::make_unique<VirtualNetwork>(world_->scheduler, world_->fabric, station_, options, advertised_port_);
  network_ = network.get();
  return network;
}

void VirtualPlatform::crash() {
  has_crashed_ = true;
  network_->crash();
}

asio::execution_context& VirtualPlatform::asio_context() {
  if (!asio_) asio_ = std::make_unique<AsioContext>();
  if (!std::exchange(asio_->is_looked_at, true))
    world_->scheduler.post(nullptr, [self = shared_from_this()] { self->look_for_real_timers(); });
  return asio_->io;
}

void VirtualPlatform::look_for_real_timers() {
  asio_->is_looked_at = asio::has_service<asio::detail::reactor>(static_cast<asio::execution_context&>(asio_->io));
  if (!asio_->is_looked_at) return;
  if (!std::exchange(asio_->has_reactor, true)) {
    world_->scheduler.fail(
        fmt::format("an Asio timer or socket was made on the executor of an endpoint of {}, and cannot be simulated; "
                    "use env.sleep, or the endpoint's every",
                    process_.name));
  }
  // Its cancelled waits must still complete, or that endpoint could never stop.
  asio_->io.restart();
  asio_->io.poll();
  world_->scheduler.at(runtime_.now() + std::chrono::seconds(1), nullptr, Scheduler::Kind::routine,
                       [self = shared_from_this()] { self->look_for_real_timers(); });
}

void VirtualPlatform::run_late(detail::Task work) {
  world_->scheduler.start_thread(
      &process_, "late callback", [self = shared_from_this(), late = std::make_shared<detail::Task>(std::move(work))] {
        try {
          (*late)();
        } catch (...) {
          self->on_warning(fmt::format("a callback threw: {}", RpcError::from(std::current_exception()).what()));
        }
      });
}

void VirtualPlatform::on_request(const Request& request) {
  world_->trace.add(fmt::format("{} -> {}/{}: {} {}, {} bytes", world_->trace.name_of(request.sender.id), process_.name,
                                request.endpoint, request.is_ask ? "ask" : "send", request.type, request.bytes));
}

void VirtualPlatform::on_reply(const Peer& sender, std::string_view endpoint, std::size_t bytes) {
  world_->trace.add(
      fmt::format("{}/{} -> {}: reply, {} bytes", world_->trace.name_of(sender.id), endpoint, process_.name, bytes));
}

void VirtualPlatform::on_note(std::string_view text) {
  if (!has_crashed_) world_->trace.add(fmt::format("{}: {}", process_.name, text));
}

void VirtualPlatform::on_warning(std::string_view text) {
  if (has_crashed_) return;
  world_->trace.add(fmt::format("{}: warning: {}", process_.name, text));
  if (world_->options.logs_warnings) log_warning(printable(fmt::format("{}: {}", process_.name, text)));
}

}  // namespace rpcenv::sim
