#include "rpcenv/workers/worker_process.h"

#include <algorithm>

#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/internal.capnp.h"
#include "rpcenv/calls/ref_state.h"
#include "serialization/base/text.h"

namespace rpcenv::detail {
namespace {

using namespace std::chrono_literals;

// A process's end and its disconnect come in either order, and together they tell the cause.
constexpr Duration between_end_and_disconnect = 1s;
constexpr Duration time_to_die = 5s;
constexpr Duration between_drain_checks = 10ms;

}  // namespace

RpcError WorkerFailure::with_output() const {
  if (last_output.empty()) return error;
  return {error.code(), fmt::format("{}; its last output: {}", error.what(), printable(last_output))};
}

WorkerProcess::WorkerProcess(Caller& caller, const WorkerOptions& options, std::string name)
    : caller_(caller),
      options_(options),
      name_(std::move(name)),
      deadline_(after(caller.now(), options.join_timeout)) {}

void WorkerProcess::enter(Phase phase, Duration limit) {
  if (phase <= phase_) return;
  phase_ = phase;
  deadline_ = after(caller_.now(), limit);
}

bool WorkerProcess::on_attach(const Worker& attached, RpcEndpointRef control) {
  if (phase_ != Phase::launched) return false;
  worker_ = attached;
  control_ = std::move(control);
  enter(Phase::attached, options_.join_timeout);
  return true;
}

void WorkerProcess::on_ready() {
  if (phase_ != Phase::attached) return;
  joined_at_ = caller_.now();
  enter(Phase::joined, Duration::max());
}

void WorkerProcess::on_disconnected(const RpcError& why) {
  if (!control_) return;
  disconnect_ = why;
  forget_connection();
  enter(Phase::stopping, options_.stop_timeout);
  if (why.code() != ErrorCode::peer_stopped)
    deadline_ = std::min(deadline_, caller_.now() + between_end_and_disconnect);
}

void WorkerProcess::forget_connection() {
  control_ = {};
  if (how_ended_) enter(Phase::over, Duration::max());
}

void WorkerProcess::on_end(std::string how, std::string last_output) {
  how_ended_ = std::move(how);
  last_output_ = std::move(last_output);
  control_ ? enter(Phase::ending, between_end_and_disconnect) : enter(Phase::over, Duration::max());
}

void WorkerProcess::retire(std::uint64_t callbacks, Duration grace) {
  if (phase_ < Phase::joined) return kill(ErrorCode::cancelled, "it is no longer wanted");
  callbacks_before_stop_ = callbacks;
  grace_ = grace;
  enter(Phase::draining, options_.stop_timeout);
}

void WorkerProcess::kill(ErrorCode code, const std::string& why) {
  if (phase_ >= Phase::ending) return;
  killed_for_.emplace(code, why);
  enter(Phase::ending, time_to_die);
  if (kill_) kill_();
}

TimePoint WorkerProcess::advance(std::uint64_t callbacks_run) {
  if (phase_ == Phase::draining) return drain(callbacks_run);
  if (caller_.now() >= deadline_) on_deadline();
  return deadline_;
}

// A worker that shuts down fails the requests that are still queued here.
TimePoint WorkerProcess::drain(std::uint64_t callbacks_run) {
  const TimePoint time = caller_.now();
  const auto session =
      control_ ? std::dynamic_pointer_cast<Session>(caller_.peers().link_of(*RefState::of(control_))) : nullptr;
  const bool is_drained = callbacks_run >= callbacks_before_stop_ && (!session || session->load().queued_bytes == 0);
  drained_at_ = is_drained ? std::min(drained_at_, time) : never;
  if (time < std::min(deadline_, after(drained_at_, grace_))) return time + between_drain_checks;
  if (session) control_.send(make_message<wire::StopWorker>(), [](const std::exception_ptr& /*has_gone*/) {});
  enter(Phase::stopping, options_.stop_timeout);
  return deadline_;
}

void WorkerProcess::on_deadline() {
  if (phase_ < Phase::joined) {
    kill(ErrorCode::timeout, fmt::format("it has not {} within {} (WorkerOptions::join_timeout)",
                                         worker_ ? "joined" : "connected", describe(options_.join_timeout)));
  } else if (phase_ == Phase::stopping && disconnect_ && disconnect_->code() != ErrorCode::peer_stopped) {
    kill(disconnect_->code(), disconnect_->what());
  } else if (phase_ == Phase::stopping) {
    kill(ErrorCode::timeout,
         fmt::format("it has not ended within {} (WorkerOptions::stop_timeout)", describe(options_.stop_timeout)));
  } else {
    if (control_) caller_.peers().disconnect(worker_->peer().id, "its launcher has ended");
    enter(Phase::over, Duration::max());
  }
}

WorkerFailure WorkerProcess::failure() const {
  const bool has_joined = joined_at_ != never;
  const std::optional<RpcError>& cause = killed_for_ ? killed_for_ : disconnect_;
  const ErrorCode code = !has_joined ? ErrorCode::unreachable : cause ? cause->code() : ErrorCode::peer_lost;
  std::string text;
  if (killed_for_ || (cause && cause->code() == ErrorCode::disconnected)) {
    text = fmt::format("{}: {}", killed_for_ ? "was killed" : "has left", cause->what());
  } else {
    text = fmt::format("has ended{}, {}", has_joined ? "" : " before it joined", printable(*how_ended_));
    // A worker that finds its connection gone exits by itself.
    if (cause && cause->code() == ErrorCode::peer_lost && how_ended_->starts_with("exit"))
      text += fmt::format(" ({})", cause->what());
  }
  return {{code, fmt::format("worker {} {}", quote(name_), text)}, last_output_};
}

}  // namespace rpcenv::detail
