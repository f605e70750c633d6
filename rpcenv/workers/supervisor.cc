#include "rpcenv/workers/supervisor.h"

#include <algorithm>
#include <utility>

#include "dispatcher/runtime/log.h"
#include "rpcenv/calls/internal.capnp.h"
#include "rpcenv/workers/group_status.h"
#include "serialization/base/names.h"
#include "serialization/base/text.h"

namespace rpcenv::detail {
namespace {

// By default sshd drops connections past ten that have not logged in.
constexpr std::ptrdiff_t most_launches_at_once = 8;

// What the tickets of all its workers have in common.
Ticket common_ticket(EnvCore& core) {
  const std::optional<RpcAddress>& address = core.self().address();
  if (!address) throw RpcError(ErrorCode::invalid_argument, "a driver in client mode has no address for its workers");
  RpcConf conf = core.conf_for_workers();
  const RpcAddress local(is_wildcard_host(conf.bind_address) ? "127.0.0.1" : conf.bind_address,
                         conf.advertised_port != 0 ? conf.port : address->port());
  if (conf.advertised_port != 0 && !*conf.ssl_enabled) conf.host = local.host();  // Only the driver's port is mapped.
  conf.port = conf.advertised_port = 0;
  conf.status_port.reset();
  return {.conf = std::move(conf),
          .group = core.next_group_name(),
          .driver = core.self().id,
          .address = *address,
          .local_address = local,
          .machine = std::string(core.caller().platform().machine())};
}

}  // namespace

/// Passes what the workers say on to the supervisor.
class Supervisor::Endpoint final : public ThreadSafeRpcEndpoint {
 public:
  Endpoint(RpcEnv& handle, std::shared_ptr<Supervisor> group)
      : ThreadSafeRpcEndpoint(handle), group_(std::move(group)) {
    receive_and_reply<wire::AttachWorker>([this](const auto& request, const auto& call) {
      group_->post([&group = *group_, request, call, control = env().ref(request->getControl()).pinned()] {
        const auto found = group.by_token_.find(request->getToken());
        if (found == group.by_token_.end()) return call.send_failure("its token is not valid");
        const auto& [index, process] = found->second;
        process->on_attach({index, request->getPid(), call.sender(), control}, control)
            ? call.reply()
            : call.send_failure("its token is spent");
      });
    });
    receive<wire::WorkerReady>([this](const auto& /*message*/, const Peer& sender) {
      tell(sender, [](WorkerProcess& process) { process.on_ready(); });
    });
  }

  // Not in `on_stop`, which a simulated crash skips.
  ~Endpoint() override {
    group_->post([&group = *group_] {
      group.end_workers();
      group.has_endpoint_ = false;
    });
  }

  void on_stopping() override {
    group_->post([] {});  // Wakes it, so that its waits fail now.
  }
  void on_disconnected(const Peer& peer, const RpcError& why) override {
    tell(peer, [why](WorkerProcess& process) { process.on_disconnected(why); });
  }

 private:
  void tell(const Peer& peer, std::function<void(WorkerProcess&)> event) {
    group_->post([&group = *group_, peer, event = std::move(event)] {
      for (const auto& [token, entry] : group.by_token_) {
        if (WorkerProcess& process = *entry.second; process.worker() && process.worker()->peer() == peer)
          event(process);
      }
    });
  }

  const std::shared_ptr<Supervisor> group_;
};

Supervisor::Supervisor(std::shared_ptr<EnvCore> core, WorkerOptions options)
    : core_(std::move(core)),
      options_(std::move(options)),
      ticket_(common_ticket(*core_)),
      changed_(caller().runtime()) {}

void Supervisor::start(Launchers launchers) {
  size_ = launchers.size();
  for (auto& launcher : launchers) places_.emplace_back(shared_, places_.size(), std::move(launcher));
  const auto handle = core_->make_handle();
  const auto endpoint = std::make_shared<Endpoint>(*handle, shared_from_this());
  core_->add_own_endpoint(ticket_.group, endpoint);
  endpoint_ = HostedEndpoint::of(*endpoint);
  try {
    if (EndpointState* maker = HandlerScope::endpoint(); maker != nullptr && maker->inbox().is_serial()) {
      callback_endpoint_ = std::static_pointer_cast<HostedEndpoint>(maker->shared_from_this());
    } else {
      const auto own = std::make_shared<ThreadSafeRpcEndpoint>(*handle);
      core_->endpoints().add(ticket_.group + ".callbacks", own, EndpointTable::Owner::library);
      callback_endpoint_ = HostedEndpoint::of(*own);
    }
    publish();
    thread_ = caller().runtime().start_thread("rpcenv-workers", [this] { run(); });
  } catch (const std::system_error& error) {
    stop_endpoints();
    throw RpcError(ErrorCode::io_error, "cannot start the group's thread: " + error.code().message());
  }
}

void Supervisor::stop() {
  if (caller().state().is_inherited()) {
    std::ignore = new std::shared_ptr(shared_from_this());  // Its thread is not in this process.
    return;
  }
  std::unique_lock lock(mutex_);
  takes_callbacks_ = false;
  const bool is_in_callback = callback_thread_ == std::this_thread::get_id();
  if (is_in_callback) callback_thread_ = {};
  lock.unlock();
  post([this] { end_workers(); });
  thread_.reset();
  flush_log();  // The env may have done so for the last time.
  stop_endpoints();
  if (!is_in_callback) options_ = {};  // What the callbacks own goes with the group, and not later on another thread.
}

void Supervisor::stop_endpoints() {
  for (const auto& own : {std::move(endpoint_), std::move(callback_endpoint_)}) {
    if (own && own->owner() == EndpointTable::Owner::library) core_->endpoints().stop(*own);
  }
  places_.clear();
  const std::lock_guard lock(mutex_);
  has_ended_ = true;
}

std::vector<Worker> Supervisor::members() const {
  caller().state().check_not_inherited();
  const std::lock_guard lock(mutex_);
  return members_;
}

std::string Supervisor::progress() const {
  const std::lock_guard lock(mutex_);
  return fmt::format("{} of {} have joined{}{}", members_.size(), size_, last_failure_.empty() ? "" : "; ",
                     last_failure_);
}

bool Supervisor::post(Task step) {
  const std::lock_guard lock(mutex_);
  if (has_ended_) return false;
  mail_.push_back(std::move(step));
  changed_.notify_one();
  return true;
}

void Supervisor::run() {
  for (;;) {
    const TimePoint due = advance();
    std::unique_lock lock(mutex_);
    has_ended_ = is_ending_ && by_token_.empty() && mail_.empty() && callback_thread_ == std::thread::id();
    if (has_ended_) return;
    changed_.wait_until(lock, due, [this] { return !mail_.empty(); });
    std::vector<Task> mail = std::exchange(mail_, {});
    lock.unlock();
    for (Task& step : mail) step();
  }
}

// Returns when to do so again.
TimePoint Supervisor::advance() {
  const bool may_be_stuck = is_ending_ || std::ranges::any_of(waits_, &Wait::blocks_handler);
  TimePoint due = never;
  for (Place& place : places_) due = std::min(due, place.advance(may_be_stuck ? UINT64_MAX : callbacks_run_));
  if (!caller().state().is_stopping()) due = std::min(due, launch_those_due());
  std::erase_if(by_token_, [this](const auto& entry) {
    WorkerProcess& process = *entry.second.second;
    if (!has_endpoint_ && process.phase() > WorkerProcess::Phase::draining) process.forget_connection();
    return process.phase() == WorkerProcess::Phase::over;
  });
  publish();
  for (auto& callback : std::exchange(shared_.new_callbacks, {})) post_callback(std::move(callback));
  waits_.remove_if([this](Wait& wait) { return settle(wait); });
  return due;
}

TimePoint Supervisor::launch_those_due() {
  TimePoint due = never;
  std::ptrdiff_t launching = std::ranges::count_if(places_, &Place::is_launching);
  for (std::size_t index = 0; index < size_ && launching < most_launches_at_once; ++index) {
    const TimePoint time = places_[index].launch_time();
    const bool is_due = time <= caller().now();
    if (is_due) launch(index), ++launching;
    due = std::min(due, is_due ? after(caller().now(), options_.join_timeout) : time);
  }
  return due;
}

void Supervisor::launch(std::size_t index) {
  Place& place = places_[index];
  const Place::Process process = place.add_process();
  ticket_.index = index;
  ticket_.token = hexadecimal(caller().runtime().random()) + hexadecimal(caller().runtime().random());
  ticket_.conf.name = ticket_.conf.executor_id = place.name;
  by_token_.try_emplace(ticket_.token, index, process);
  const auto on_end = [weak = weak_from_this(), token = ticket_.token](std::string how, std::string output) {
    const auto self = weak.lock();
    if (!self) return;
    self->post([&group = *self, token, how = std::move(how), output = std::move(output)] {
      if (const auto found = group.by_token_.find(token); found != group.by_token_.end())
        found->second.second->on_end(how, output);
    });
  };
  try {
    process->set_kill(place.launcher->start({place.name, ticket_.to_text(), ticket_.local_address, on_end}));
  } catch (...) {
    on_end(fmt::format("as its launch failed: {}", RpcError::from(std::current_exception()).what()), "");
  }
}

void Supervisor::end_workers() {
  std::unique_lock lock(mutex_);
  takes_callbacks_ = false;
  lock.unlock();
  is_ending_ = true;
  for (Place& place : places_) place.close({});
  if (!caller().state().has_crashed()) return;
  for (const auto& [token, entry] : by_token_) entry.second->kill(ErrorCode::peer_lost, "its driver has crashed");
}

void Supervisor::publish() {
  std::vector<Worker> members;
  const Place* missing = nullptr;
  for (const Place& place : places_) {
    if (place.member() != nullptr) members.push_back(*place.member());
    if (place.member() == nullptr && place.last_failure() && (missing == nullptr || place.is_given_up()))
      missing = &place;
  }
  endpoint_->meter().publish(status_of(places_));
  const std::lock_guard lock(mutex_);
  members_.swap(members);
  last_failure_ = missing != nullptr ? missing->last_failure()->with_output().what() : "";
}

void Supervisor::post_callback(std::function<void()> callback) {
  // It counts as run when it is destroyed, since it may throw, or its endpoint may have stopped.
  auto counted = kj::defer([this, self = shared_from_this()] { post([this] { ++callbacks_run_; }); });
  callback_endpoint_->post([this, counted = std::move(counted), callback = std::move(callback)] {
    const auto run_on = [this](std::thread::id thread) {
      const std::lock_guard lock(mutex_);
      callback_thread_ = takes_callbacks_ ? thread : std::thread::id();
      return takes_callbacks_;
    };
    if (!run_on(std::this_thread::get_id())) return;
    const auto when_done = kj::defer([&] { run_on({}); });
    callback();
  });
}

void Supervisor::add_wait(OperationPtr operation, Goal goal, bool blocks_handler) {
  waits_.push_back({std::move(operation), std::move(goal), blocks_handler});
}

// Whether it has completed.
bool Supervisor::settle(Wait& wait) {
  if (!caller().find(wait.operation->id())) return true;
  try {
    if (caller().state().is_stopping()) throw error_for(Abort::env_stopped, Ran::no);
    if (is_ending_) throw RpcError(ErrorCode::cancelled, "the group has ended");
    if (!wait.callbacks_before_end && wait.goal()) wait.callbacks_before_end = shared_.callbacks_made;
  } catch (const RpcError& why) {
    wait.operation->fail(why);
    return true;
  }
  const bool is_over =
      wait.callbacks_before_end && (wait.blocks_handler || callbacks_run_ >= *wait.callbacks_before_end);
  if (is_over) wait.operation->complete();
  return is_over;
}

}  // namespace rpcenv::detail
