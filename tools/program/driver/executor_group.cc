#include "driver/executor_group.h"

#include <algorithm>
#include <csignal>
#include <filesystem>

#include <fmt/core.h>

#include "driver/ssh_login.h"
#include "os/limits.h"

namespace program {
namespace {

// Tasks get the user's limit on descriptors, and not the one that the driver has raised.
rpcenv::Launchers launch_here(int cores) {
  return rpcenv::launch_local(
      1, {"/bin/sh", "-c", fmt::format(R"(ulimit -Sn {}; exec "$@")", users_descriptor_limit()), "sh",
          std::filesystem::read_symlink("/proc/self/exe"), "executor", "--cores", std::to_string(cores)});
}

}  // namespace

rpcenv::Launchers executor_launchers(const DriverOptions& options) {
  rpcenv::Launchers all;
  const int share = rpcenv::usable_cores();
  for (int i = 0, count = options.local_executors; i < count; ++i)
    all.push_back(
        launch_here(options.cores.value_or(std::max(1, share / count + (i < share % count ? 1 : 0)))).front());
  for (const SshLogin& login : read_ssh_logins(options.ssh, options.ssh_file)) {
    const std::optional<int> cores = login.slots ? login.slots : options.cores;
    rpcenv::Command program{options.ssh_program, "executor"};
    if (cores) program.insert(program.end(), {"--cores", std::to_string(*cores)});
    all.push_back((login.host == ":" ? launch_here(cores.value_or(share))
                                     : rpcenv::launch_ssh({login.host}, program, login.command))
                      .front());
  }
  return all;
}

void ExecutorGroup::start(rpcenv::RpcEnv& env, std::function<void()> on_fewer) {
  on_fewer_ = std::move(on_fewer);
  if (launchers_.empty()) return;
  const auto on_left = [this](const rpcenv::Worker& worker, const rpcenv::RpcError& why) {
    using enum rpcenv::ErrorCode;
    on_exit(worker.index(), why, why.code() == disconnected ? most_clean_exits : why.code() == peer_stopped ? 1 : 0);
  };
  const std::lock_guard lock(mutex_);
  group_.emplace(env, launchers_,
                 rpcenv::WorkerOptions{
                     .on_left = on_left,
                     .on_given_up = [this](std::size_t index,
                                           const rpcenv::RpcError& why) { on_exit(index, why, most_clean_exits); },
                     .max_failures = 1,
                     .stable_time = {},
                     .stop_timeout = std::chrono::seconds(3)});
}

void ExecutorGroup::on_exit(std::size_t index, const rpcenv::RpcError& why, int lives_lost) {
  const std::lock_guard lock(mutex_);
  if (lives_[index] <= 0) return;
  lives_[index] -= lives_lost;
  console_.say(with_limit_named(why.what()) + (lives_[index] > 0 ? "; another takes its place" : ""));
  if (lives_[index] > 0) return;
  group_->remove(index);
  on_fewer_();
}

bool ExecutorGroup::any_left() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(lives_, [](int lives) { return lives > 0; });
}

void ExecutorGroup::signal_local(int number) const {
  if (!group_) return;
  for (const rpcenv::Worker& worker : group_->members()) {
    if (!launchers_[worker.index()]->leaves_machine()) ::kill(worker.pid(), number);
  }
}

}  // namespace program
