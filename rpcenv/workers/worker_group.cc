// The public classes of <rpcenv/workers.h>, and a group's waits.
#include <algorithm>

#include <rpcenv/workers.h>

#include "rpcenv/calls/ref_state.h"
#include "rpcenv/workers/supervisor.h"
#include "rpcenv/workers/worker_main.h"
#include "serialization/base/text.h"

namespace rpcenv {
namespace detail {
namespace {

class GroupWait final : public Operation {
 public:
  GroupWait(Supervisor& group, std::string what, const AskOptions& options, std::function<void()> first_step,
            Supervisor::Goal goal)
      : Operation(group.caller()),
        group_(group.shared_from_this()),
        what_(std::move(what)),
        timeout_(options.timeout().value_or(Duration::max())),
        first_step_(std::move(first_step)),
        goal_(std::move(goal)) {}

  std::string describe() const override { return what_; }

 private:
  TimePoint prepare() override { return after(started(), timeout_); }

  void begin(Flush /*flush*/) override {
    const bool blocks_handler = is_blocking() && MessageLoop::current() != nullptr;
    const bool is_posted = group_->post([this, self = shared_from_this(), blocks_handler] {
      if (first_step_) first_step_();
      group_->add_wait(self, goal_, blocks_handler);
    });
    if (!is_posted) throw error_for(caller().state().is_stopping() ? Abort::env_stopped : Abort::cancelled, Ran::no);
  }

  void on_abort(Abort cause) override {
    if (cause != Abort::timeout) return Operation::on_abort(cause);
    fail({ErrorCode::timeout, fmt::format("timed out after {}: {}", rpcenv::describe(timeout_), group_->progress())});
  }

  const std::shared_ptr<Supervisor> group_;
  const std::string what_;
  const Duration timeout_;
  const std::function<void()> first_step_;
  const Supervisor::Goal goal_;
};

void check_index(const Supervisor& group, std::size_t index) {
  if (index < group.size()) return;
  throw RpcError(ErrorCode::invalid_argument, fmt::format("a group of {} has no index {}", group.size(), index));
}

std::shared_ptr<Supervisor> make_supervisor(RpcEnv& driver, const Launchers& launchers, WorkerOptions options) {
  const auto refuse = [](const char* why) { throw RpcError(ErrorCode::invalid_argument, why); };
  const std::shared_ptr<EnvCore>& core = EnvCore::of(driver);
  core->state().check_not_inherited();
  const RpcConf& conf = core->caller().conf();
  if (is_unaware_worker()) refuse("this process was started as a worker: call rpcenv::run_if_worker first in main");
  if (options.max_failures == 0) refuse("WorkerOptions::max_failures must be at least 1");
  if (std::ranges::count(launchers, nullptr) > 0) refuse("a launcher is null");
  if (conf.secret.empty() && !*conf.ssl_enabled && std::ranges::any_of(launchers, &Launcher::leaves_machine))
    refuse(
        "workers on other machines need a driver with a secret or certificates: set RpcConf::secret to "
        "rpcenv::make_secret()");
  return std::make_shared<Supervisor>(core, std::move(options));
}

}  // namespace

Async<void> make_group_wait(Supervisor& group, std::size_t count, const AskOptions& options) {
  const auto goal = [&group, count] {
    if (count > group.size())
      throw RpcError(ErrorCode::invalid_argument, fmt::format("the group has only {}", group.size()));
    const auto left = group.size() - std::ranges::count_if(group.places(), &Place::is_closed);
    if (count > left)
      throw RpcError(ErrorCode::unreachable, fmt::format("at most {} can join, and {}", left, group.progress()));
    return std::cmp_greater_equal(std::ranges::count_if(group.places(), &Place::member), count);
  };
  return {std::make_shared<GroupWait>(group, fmt::format("waiting for {} worker{}", count, count == 1 ? "" : "s"),
                                      options, nullptr, goal)};
}

Async<void> make_replacement(Supervisor& group, const Worker& worker, const AskOptions& options) {
  check_index(group, worker.index());
  const auto goal = [&group, worker] {
    const Place& place = group.place(worker.index());
    const bool stays = place.member() != nullptr && *place.member() == worker && !place.is_replacing();
    if (stays || place.is_given_up())
      throw RpcError(ErrorCode::unreachable, place.last_failure()->with_output().what());
    if (place.is_closed()) throw RpcError(ErrorCode::unreachable, "its place has been removed");
    return place.member() != nullptr &&
           std::ranges::none_of(place.processes(), [&](const auto& process) { return process->worker() == worker; });
  };
  return {std::make_shared<GroupWait>(
      group, "replacing worker " + quote(worker.peer().name()), options,
      [&group, worker] { group.place(worker.index()).replace(worker); }, goal)};
}

}  // namespace detail

RpcEndpointRef WorkerInfo::driver_ref(std::string_view name) const {
  return detail::RefState::of(group_)->pinned_to(name, 0);
}

RpcEndpointRef Worker::ref(std::string_view name) const { return detail::RefState::of(control_)->pinned_to(name, 0); }

WorkerGroup::WorkerGroup(RpcEnv& driver, Launchers launchers, WorkerOptions options)
    : supervisor_(detail::make_supervisor(driver, launchers, std::move(options))) {
  supervisor_->start(std::move(launchers));
}

WorkerGroup::~WorkerGroup() { supervisor_->stop(); }

std::vector<Worker> WorkerGroup::members() const { return supervisor_->members(); }

void WorkerGroup::remove(std::size_t index) {
  supervisor_->caller().state().check_not_inherited();
  detail::check_index(*supervisor_, index);
  supervisor_->post([&group = *supervisor_, index] { group.place(index).close(detail::retirement_grace); });
}

}  // namespace rpcenv
