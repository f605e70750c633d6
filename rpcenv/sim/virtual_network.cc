#include "rpcenv/sim/virtual_network.h"

#include <algorithm>

#include "serialization/base/names.h"
#include "serialization/base/text.h"

namespace rpcenv::sim {
namespace {

// As a kernel sends its first packet again.
constexpr std::chrono::seconds between_tries(1);

class VirtualAlarm final : public Alarm {
 public:
  VirtualAlarm(Scheduler& scheduler, Process& process, std::function<void()> ring)
      : scheduler_(scheduler), process_(process), state_(std::make_shared<State>(State{std::move(ring)})) {}

  // Whether the cluster is idle depends on what the alarm is for, so the event is routine, and the env is asked.
  void wake_at(TimePoint time) override {
    if (state_->is_stopped || time >= state_->event.first) return;
    scheduler_.cancel(state_->event);
    state_->event = scheduler_.at(time, &process_, Scheduler::Kind::routine, [state = state_, time] {
      if (state->is_stopped || state->event.first != time) return;
      state->event.first = never;
      state->ring();
    });
  }

  void stop() override {
    state_->is_stopped = true;
    scheduler_.cancel(state_->event);
  }

 private:
  struct State {
    std::function<void()> ring;
    Scheduler::EventId event = {never, 0};
    bool is_stopped = false;
  };

  Scheduler& scheduler_;
  Process& process_;
  const std::shared_ptr<State> state_;
};

}  // namespace

VirtualNetwork::VirtualNetwork(Scheduler& scheduler, Fabric& fabric, Station station, const NetworkOptions& options,
                               int advertised_port)
    : scheduler_(scheduler), fabric_(fabric), station_(std::move(station)), connect_timeout_(options.connect_timeout) {
  station_.send_buffer = static_cast<std::size_t>(std::max(options.sockets.send_buffer, 0));
  if (!options.listen) return;
  const ListenOptions& listen = *options.listen;
  const auto is_taken = [&](const RpcAddress& address) { return fabric_.listener_at(address) != nullptr; };
  for (int retry = 0; retry <= std::min(listen.port_retries, UINT16_MAX - listen.port); ++retry) {
    port_ = listen.port == 0 ? fabric_.next_port() : static_cast<std::uint16_t>(listen.port + retry);
    addresses_ = {RpcAddress(station_.host_name, advertised_port != 0 ? advertised_port : port_)};
    if (!is_wildcard_host(listen.host)) addresses_.emplace_back(listen.host, port_);
    if (std::ranges::none_of(addresses_, is_taken)) return;
  }
  throw RpcError(ErrorCode::io_error, fmt::format("cannot listen on {} port {}: Address already in use; {}",
                                                  quote(listen.host), listen.port, listen.advice_if_taken));
}

void VirtualNetwork::start(PeerTable& table) {
  station_.table = &table;
  for (const RpcAddress& address : addresses_) fabric_.listen(address, station_);
}

void VirtualNetwork::dial(const RpcAddress& address) {
  dial_on_at(scheduler_.now(), [this, address] { try_to_connect(address, after(scheduler_.now(), connect_timeout_)); });
}

void VirtualNetwork::try_to_connect(const RpcAddress& address, TimePoint deadline) {
  if (scheduler_.now() >= deadline) {
    return fail_dial(address,
                     fmt::format("no answer within {} (spark.rpc.io.connectionTimeout, or connectionCreationTimeout)",
                                 describe(connect_timeout_)));
  }
  const HostId far = fabric_.host_at(address).value_or(station_.host);
  const TimePoint answered = after(scheduler_.now(), fabric_.round_trip(station_.host, far));
  if (fabric_.is_partitioned(station_.host, far) || answered > deadline) {
    return dial_on_at(std::min(deadline, scheduler_.now() + between_tries),
                      [this, address, deadline] { try_to_connect(address, deadline); });
  }
  dial_on_at(answered, [this, address] {
    Station* const listener = fabric_.listener_at(address);
    listener == nullptr ? fail_dial(address, "Connection refused") : fabric_.connect(station_, address, *listener);
  });
}

void VirtualNetwork::fail_dial(const RpcAddress& address, std::string_view cause) {
  station_.table->on_dial_failed(
      address, {ErrorCode::unreachable, fmt::format("cannot connect to {}: {}", address.host_port(), cause)});
}

// A dial matters only while a request waits for it, and the env is asked about those.
void VirtualNetwork::dial_on_at(TimePoint time, std::function<void()> step) {
  scheduler_.at(time, &station_.process, Scheduler::Kind::routine, [this, step = std::move(step)] {
    if (!has_ended_) step();
  });
}

std::unique_ptr<Alarm> VirtualNetwork::make_alarm(std::function<void()> ring) {
  return std::make_unique<VirtualAlarm>(scheduler_, station_.process, std::move(ring));
}

void VirtualNetwork::end(bool loses_output) {
  if (std::exchange(has_ended_, true)) return;
  stop_listening();
  fabric_.close_all_of(station_, loses_output);
}

}  // namespace rpcenv::sim
