#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include <rpcenv/rpc_endpoint_ref.h>
#include <rpcenv/stats.h>

#include "dispatcher/dispatcher.h"
#include "rpcenv/warnings.h"
#include "transport/context.h"

namespace rpcenv {
class RpcEndpoint;
}

namespace rpcenv::detail {

class HostedEndpoint;

/// The endpoints of one env, from their registration to the end of their `on_stop`. Any thread may call it.
class EndpointTable {
 public:
  /// The library's own endpoints have reserved names, are not listed, and stop last.
  enum class Owner : std::uint8_t { user, library };
  /// Is told each endpoint's ref when it is registered, and again when it has stopped.
  using Observer = std::function<void(const RpcEndpointRef&)>;

  EndpointTable(Dispatcher& dispatcher, TransportContext& transport) : dispatcher_(dispatcher), transport_(transport) {}

  /// Before any user's endpoint is added.
  void set_observer(Observer observer) { observer_ = std::move(observer); }

  /// It runs on `loop` if there is one. Throws as `RpcEnv::setup_endpoint` does.
  RpcEndpointRef add(const std::shared_ptr<EnvCore>& env, const std::string& name,
                     std::shared_ptr<RpcEndpoint> endpoint, Owner owner, std::shared_ptr<MessageLoop> loop = nullptr);
  void stop(HostedEndpoint& endpoint);
  /// From the endpoint's last message.
  void on_finished(const RpcEndpointRef& ref);

  /// Null if the name is not registered.
  std::shared_ptr<HostedEndpoint> find(std::string_view name) const;
  bool has_finished(std::uint64_t registration) const;
  /// Of the users' endpoints, by name. One that is stopping is left out if another has its name.
  std::vector<EndpointStats> stats() const;
  /// Those that are registered, by name.
  std::vector<EndpointInfo> list() const;
  /// Warns once of each slow handler and stalled inbox, and returns when to look again.
  TimePoint look_for_trouble(Warnings& warnings);

  /// Those that have not finished.
  std::vector<std::shared_ptr<HostedEndpoint>> all() const;
  /// Stops all of one owner's, and takes no more from anyone.
  void stop_all(Owner owner);
  /// False if some have not finished by `deadline`.
  bool await_all(Owner owner, TimePoint deadline);

 private:
  struct Entry {
    std::shared_ptr<HostedEndpoint> endpoint;
    Owner owner;
    std::shared_ptr<LaneBudget> budget;  // Null once it is stopping.
    std::shared_ptr<MessageLoop> own_loop;
  };

  void stop(Entry& entry);

  Dispatcher& dispatcher_;
  TransportContext& transport_;

  Observer observer_;

  mutable std::mutex mutex_;
  std::condition_variable finished_;
  std::unordered_map<std::uint64_t, Entry> entries_;  // By registration.
  std::uint64_t last_registration_ = 0;
  std::array<std::size_t, 2> unfinished_{};  // By owner.
  bool is_closed_ = false;
};

}  // namespace rpcenv::detail
