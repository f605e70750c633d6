#include "executor/task_runner.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <sstream>

namespace program {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t piece_size = std::size_t{256} << 10U;

capnp::Data::Reader as_data(const std::string& bytes) { return kj::arrayPtr(bytes.data(), bytes.size()).asBytes(); }

int milliseconds_until(Clock::time_point deadline) {
  if (deadline == Clock::time_point::max()) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT_MAX));
}

}  // namespace

/// One task's shell, known to the guardian and to `abandon_tasks` for as long as its group's number is its own.
class TaskRunner::Slot {
 public:
  Slot(TaskRunner& runner, const std::string& command, int output, int errors) : runner_(runner) {
    std::unique_lock lock(runner_.mutex_);
    index_ = runner_.free_slots_.back();
    runner_.free_slots_.pop_back();
    lock.unlock();
    try {
      shell.emplace(
          Child::Command{"/bin/sh", {"sh", "-c", "--", command}, runner_.environment_, {-1, output, errors}, [this] {
                           runner_.guardian_.enter(index_);
                         }});
    } catch (const std::exception&) {
      release();
      throw;
    }
    lock.lock();
    runner_.shells_[index_] = &*shell;
    if (runner_.abandoned_) shell->signal_group(SIGKILL);
  }
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  ~Slot() { release(); }

  /// Kills the group, and says what went wrong with the shell.
  std::optional<std::string> end() {
    release();
    return shell->reap();
  }

  std::optional<Child> shell;

 private:
  void release() {
    if (std::exchange(is_released_, true)) return;
    if (shell) shell->signal_group(SIGKILL);
    runner_.guardian_.leave(index_);
    const std::lock_guard lock(runner_.mutex_);
    runner_.shells_[index_] = nullptr;
    runner_.free_slots_.push_back(index_);
  }

  TaskRunner& runner_;
  std::size_t index_ = 0;
  bool is_released_ = false;
};

/// Gathers one task's output, and sends it to the driver a piece at a time.
class TaskRunner::Report {
 public:
  Report(TaskRunner& runner, std::uint64_t task) : runner_(runner), task_(task) {}

  /// Takes what is in `pipe` now, which is stream 0 or 1.
  void take_from(int pipe, std::size_t stream) {
    int waiting = 0;
    if (::ioctl(pipe, FIONREAD, &waiting) != 0 || waiting == 0) return;
    std::string& bytes = streams_.at(stream);
    const std::size_t before = bytes.size();
    bytes.resize(before + waiting);
    bytes.resize(before + checked(::read(pipe, &bytes[before], waiting), "read a task's output"));
    if (streams_[0].size() + streams_[1].size() >= piece_size) send(false, {});
  }

  void send(bool has_ended, const std::string& failure) {
    do {
      // A task may have made its pipe larger than a message may be.
      const std::array piece{streams_[0].substr(0, piece_size), streams_[1].substr(0, piece_size)};
      for (std::string& bytes : streams_) bytes.erase(0, piece_size);
      if (runner_.abandoned_) return;
      const auto update = rpcenv::make_message<StatusUpdate>([&](StatusUpdate::Builder status) {
        status.setTask(task_);
        status.setOutput(as_data(piece[0]));
        status.setErrors(as_data(piece[1]));
        status.setHasEnded(has_ended && is_empty());
        status.setFailure(failure);
      });
      runner_.scheduler_.send_sync(update, std::chrono::hours::max());
    } while (!is_empty());
  }

 private:
  bool is_empty() const { return streams_[0].empty() && streams_[1].empty(); }

  TaskRunner& runner_;
  const std::uint64_t task_;
  std::array<std::string, 2> streams_;
};

TaskRunner::TaskRunner(rpcenv::RpcEnv& env, std::size_t cores, rpcenv::RpcEndpointRef scheduler,
                       const Guardian& guardian, const std::filesystem::path& files)
    : IsolatedRpcEndpoint(env, cores),
      scheduler_(std::move(scheduler)),
      guardian_(guardian),
      environment_(own_environment()),
      shells_(cores) {
  set_slow_handler_time({});
  for (std::size_t slot = cores; slot > 0; --slot) free_slots_.push_back(slot - 1);
  if (!files.empty()) {
    std::erase_if(environment_, [](const std::string& variable) { return variable.starts_with("RPCENV_FILES="); });
    environment_.push_back("RPCENV_FILES=" + files.native());
  }
  receive<LaunchTask>([this](const rpcenv::Message<LaunchTask>& task) { launch(*task); });
}

void TaskRunner::abandon_tasks() {
  const std::lock_guard lock(mutex_);
  abandoned_ = true;
  for (const Child* shell : shells_) {
    if (shell != nullptr) shell->signal_group(SIGKILL);
  }
}

void TaskRunner::launch(LaunchTask::Reader task) try {
  if (abandoned_) return;
  Report report(*this, task.getTask());
  std::optional<std::string> failure;
  try {
    failure = run(task, report);
  } catch (const std::system_error& error) {
    failure = error.what();
  }
  report.send(true, failure.value_or(""));
} catch (const rpcenv::RpcError&) {
  // The driver has gone, and the executor is being told so.
}

std::optional<std::string> TaskRunner::run(LaunchTask::Reader task, Report& report) {
  const std::chrono::microseconds timeout(task.getTimeout());
  const auto deadline = timeout.count() > 0 ? Clock::now() + timeout : Clock::time_point::max();
  std::array<Pipe, 2> pipes;
  Slot slot(*this, task.getCommand().cStr(), pipes[0].write_end, pipes[1].write_end);

  // Our own write ends stay open, so that the end of the shell is the only end that wakes this thread.
  std::array<pollfd, 3> watched{
      {{pipes[0].read_end, POLLIN, 0}, {pipes[1].read_end, POLLIN, 0}, {slot.shell->ended_descriptor(), POLLIN, 0}}};
  const auto take_output = [&] {
    for (std::size_t stream = 0; stream < pipes.size(); ++stream) report.take_from(pipes[stream].read_end, stream);
  };
  bool is_late = false;
  for (; !is_late; take_output()) {
    const int wait = milliseconds_until(deadline);
    ::poll(watched.data(), watched.size(), wait);
    if (watched[2].revents != 0) break;
    is_late = wait == 0;
  }
  std::optional<std::string> failure = slot.end();
  take_output();  // Only once: a process that left the group might write for ever.
  if (!is_late) return failure;
  std::ostringstream text;
  text << "timed out after " << std::chrono::duration<double>(timeout).count() << "s (--task-timeout)";
  return text.str();
}

}  // namespace program
