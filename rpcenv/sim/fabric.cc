#include "rpcenv/sim/fabric.h"

#include <algorithm>

namespace rpcenv::sim {
namespace {

constexpr std::uint32_t first_free_port = 32768;

// All names of the loopback interface are one host.
RpcAddress key_of(const RpcAddress& address) {
  return address.is_loopback() ? RpcAddress("localhost", address.port()) : address;
}

}  // namespace

void Fabric::heal() {
  for (auto& [hosts, path] : paths_) path.set_blocked(false);
}

std::uint16_t Fabric::next_port() {
  return static_cast<std::uint16_t>(first_free_port + ports_given_++ % first_free_port);
}

void Fabric::listen(const RpcAddress& address, Station& station) {
  bindings_.insert_or_assign(key_of(address), Binding{station.host, &station});
}

void Fabric::stop_listening(const Station& station) {
  for (auto& [address, binding] : bindings_) {
    if (binding.listener == &station) binding.listener = nullptr;
  }
}

Station* Fabric::listener_at(const RpcAddress& address) const {
  const auto found = bindings_.find(key_of(address));
  return found == bindings_.end() ? nullptr : found->second.listener;
}

std::optional<HostId> Fabric::host_at(const RpcAddress& address) const {
  const auto found = bindings_.find(key_of(address));
  return found == bindings_.end() ? std::nullopt : std::optional(found->second.host);
}

void Fabric::connect(Station& dialler, const RpcAddress& address, Station& acceptor) {
  if (ends_.size() >= sweep_at_) {
    ends_.remove_if([](const End& end) { return end.socket->is_closed(); });
    sweep_at_ = 2 * ends_.size() + 1;
  }
  const auto pipe = [&](const Station& from, const Station& to) {
    return std::make_shared<Pipe>(scheduler_, path(from.host, to.host), from.send_buffer);
  };
  const auto add_end = [&](Station& near, const Station& far, const auto& in, const auto& out) -> VirtualSocket& {
    auto socket = std::make_shared<VirtualSocket>(scheduler_, near.process, in, out, round_trip(near.host, far.host));
    return *ends_.emplace_back(End{&near, near.host, far.host, std::move(socket)}).socket;
  };
  const auto there = pipe(dialler, acceptor);
  const auto back = pipe(acceptor, dialler);
  add_end(dialler, acceptor, back, there).open(*dialler.table, address, address);
  add_end(acceptor, dialler, there, back).open(*acceptor.table, std::nullopt, {dialler.host_name, next_port()});
}

// Each end finds out in its own time, so one may dial again before the other knows.
void Fabric::cut(HostId a, HostId b) {
  const auto longest = static_cast<std::uint64_t>(4 * round_trip(a, b).count());
  for (const End& end : ends_) {
    if (std::minmax(end.host, end.far_host) == std::minmax(a, b) && !end.socket->is_closed())
      end.socket->reset(Duration(scheduler_.below(longest + 1)));
  }
}

void Fabric::close_all_of(const Station& station, bool loses_output) {
  for (const End& end : ends_) {
    if (end.station == &station) end.socket->close_now(loses_output);
  }
}

bool Fabric::has_work_under_way() const {
  return std::ranges::any_of(ends_, [](const End& end) { return end.socket->awaits_work(); });
}

}  // namespace rpcenv::sim
