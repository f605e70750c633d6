#include "rpcenv/workers/place.h"

#include <algorithm>
#include <utility>

#include "rpcenv/calls/caller.h"
#include "serialization/base/text.h"

namespace rpcenv::detail {
namespace {

using Phase = WorkerProcess::Phase;

constexpr std::chrono::milliseconds first_back_off(100);
constexpr std::size_t most_doublings = 8;
constexpr std::size_t longest_launcher_name = 200;  // An env's name has at most 255 bytes.

}  // namespace

Place::Place(Group& group, std::size_t index, std::shared_ptr<Launcher> starter)
    : launcher(std::move(starter)),
      name(fmt::format("{}#{}", printable(launcher->name()).substr(0, longest_launcher_name), index)),
      group_(group),
      index_(index) {}

// False if the user has no such callback.
template <typename Callback, typename... Arguments>
bool Place::tell(const Callback& callback, const Arguments&... arguments) {
  if (!callback) return false;
  group_.new_callbacks.emplace_back([&callback, arguments...] { callback(arguments...); });
  ++group_.callbacks_made;
  return true;
}

std::vector<Place::Process> Place::processes() const {
  std::vector<Process> all = retired_;
  for (const Process* process : {&member_, &next_}) {
    if (*process) all.push_back(*process);
  }
  return all;
}

TimePoint Place::advance(std::uint64_t callbacks_run) {
  if (next_ && next_->joined_at() != never && (!member_ || member_->phase() == Phase::joined)) {
    retire_member("replaced", retirement_grace);
    member_ = std::move(next_);
    tell(group_.options.on_joined, *member_->worker());
  }
  TimePoint due = never;
  for (const Process& process : processes()) due = std::min(due, process->advance(callbacks_run));
  std::erase_if(retired_, [this](const Process& process) {
    if (process->phase() == Phase::over && process->was_killed() && process->joined_at() != never &&
        !group_.caller.state().has_crashed())
      group_.caller.warnings().log(process->failure().with_output().what());
    return process->phase() == Phase::over;
  });
  Process& failed = member_ && member_->phase() == Phase::over ? member_ : next_;
  if (!failed || failed->phase() != Phase::over || (failed == next_ && next_->joined_at() != never)) return due;
  on_failure(*std::exchange(failed, nullptr));
  return advance(callbacks_run);
}

void Place::on_failure(const WorkerProcess& process) {
  const WorkerOptions& options = group_.options;
  const TimePoint time = group_.caller.now();
  last_failure_ = process.failure();
  const RpcError why = last_failure_->with_output();
  const bool has_joined = process.joined_at() != never;
  bool is_told = has_joined && tell(options.on_left, *process.worker(), why);
  failures_ = has_joined && time - process.joined_at() >= options.stable_time ? 0 : failures_ + 1;
  launch_at_ = time + first_back_off * (1U << std::min(std::max<std::size_t>(failures_, 1) - 1, most_doublings));
  is_replacing_ = is_replacing_ && member_ && failures_ < options.max_failures;
  if (member_ && !is_replacing_) failures_ = 0;
  if (failures_ >= options.max_failures && !is_closed_) {
    close({});
    is_told = tell(options.on_given_up, index_, why) || is_told;
  }
  if (!is_told) group_.caller.warnings().log(why.what());
}

const Place::Process& Place::add_process() {
  ++launches_;
  return next_ = std::make_shared<WorkerProcess>(group_.caller, group_.options, name);
}

void Place::replace(const Worker& worker) {
  if (member() == nullptr || *member() != worker || std::exchange(is_replacing_, true)) return;
  failures_ = 0;
  launch_at_ = {};
}

void Place::close(Duration grace) {
  is_closed_ = true;
  retire_member("removed", grace);
  if (next_) retired_.push_back(std::exchange(next_, nullptr));
  for (const Process& process : retired_) process->retire(group_.callbacks_made, grace);
}

void Place::retire_member(std::string_view what, Duration grace) {
  is_replacing_ = false;
  if (!member_) return;
  tell(group_.options.on_left, *member_->worker(),
       RpcError(ErrorCode::peer_stopped, fmt::format("worker {} is being {}", quote(name), what)));
  member_->retire(group_.callbacks_made, grace);
  retired_.push_back(std::exchange(member_, nullptr));
}

const Worker* Place::member() const {
  return member_ && member_->phase() == Phase::joined ? &*member_->worker() : nullptr;
}

const char* Place::state() const {
  if (is_closed_) return is_given_up() ? "given up" : "removed";
  if (member_) return member() == nullptr ? "leaving" : is_replacing_ ? "being replaced" : "joined";
  return next_ ? "starting" : "waiting";
}

}  // namespace rpcenv::detail
