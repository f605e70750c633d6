#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <rpcenv/stats.h>

#include "dispatcher/dispatcher.h"
#include "dispatcher/message_loops.h"
#include "rpcenv/endpoints/hosted_endpoint.h"
#include "rpcenv/stats/warnings.h"

namespace rpcenv::detail {

/// Registers and stops the endpoints of one env, one at a time, and reports on them. The dispatcher holds them.
/// Any thread may call it.
class EndpointTable {
 public:
  using Owner = HostedEndpoint::Owner;
  /// Is told each user's endpoint's ref when it is registered, and again when its `on_stop` has run.
  using Observer = std::function<void(const RpcEndpointRef&)>;

  EndpointTable(Dispatcher<HostedEndpoint>& dispatcher, MessageLoops& loops, TransportContext& transport)
      : dispatcher_(dispatcher), loops_(loops), transport_(transport), finished_(loops.shared()->runtime()) {}

  /// Before any user's endpoint is added.
  void set_observer(Observer observer) { observer_ = std::move(observer); }

  /// It runs on `loop` if there is one. Throws as `RpcEnv::setup_endpoint` does.
  RpcEndpointRef add(const std::string& name, std::shared_ptr<RpcEndpoint> endpoint, Owner owner,
                     std::shared_ptr<MessageLoop> loop = nullptr);
  /// Does nothing if the endpoint has already lost its name. The endpoint times its own stop.
  void stop(HostedEndpoint& endpoint) noexcept;
  /// From the endpoint's last message.
  void on_finished(const RpcEndpointRef& ref, HostedEndpoint& endpoint);

  /// Null if no endpoint has the name.
  std::shared_ptr<HostedEndpoint> find(std::string_view name) const { return dispatcher_.find(name); }
  bool has_finished(std::uint64_t registration) const { return !dispatcher_.contains(registration); }
  /// Of the users' endpoints and those that publish a status, by name. One that is stopping is left out if another has
  /// its name. One that has published stays if the shutdown has ended it, so that its outcome can be seen.
  std::vector<EndpointStats> stats() const;
  /// The users' endpoints that have a name, by name.
  std::vector<EndpointInfo> list() const;
  /// Warns once of each slow handler and stalled inbox, and returns when to look again.
  TimePoint look_for_trouble(Warnings& warnings);

  // The steps of a shutdown, in order. They leave out the verifier, which tells watchers of the others' stops.

  /// Takes no more endpoints, and begins the stop of each. They keep their names, so that they can call each other.
  void begin_stop_all();
  /// The progress of their accepted work. `left` is 0 only if all were idle at the same moment.
  Progress progress() const;
  void stop_all();
  /// Cancels their accepted work, and fails the calls that they have made through the refs of other envs.
  void give_up_all() const;
  /// False if some have not finished by `deadline`.
  bool await_all(TimePoint deadline);
  /// Stops the verifier, and waits for that.
  void stop_verifier();

 private:
  std::vector<std::shared_ptr<HostedEndpoint>> all_but_verifier() const;
  RpcEndpointRef activate(const std::shared_ptr<HostedEndpoint>& hosted, std::shared_ptr<RpcEndpoint> endpoint,
                          const RpcEndpointRef& ref, Owner owner, const std::shared_ptr<MessageLoop>& loop) noexcept;
  EndpointStats stats_of(HostedEndpoint& endpoint) const;
  bool stop_locked(HostedEndpoint& endpoint);

  Dispatcher<HostedEndpoint>& dispatcher_;
  MessageLoops& loops_;
  TransportContext& transport_;
  Observer observer_;

  mutable std::mutex mutex_;
  Condition finished_;
  std::uint64_t last_registration_ = 0;
  std::size_t unfinished_ = 0;
  bool has_verifier_ = false;  // It is not among those.
  bool is_closed_ = false;
  std::map<std::string, EndpointStats> last_stats_;  // By name.
};

}  // namespace rpcenv::detail
