#include "executor/task_runner.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <thread>

#include <fmt/core.h>

#include "os/console.h"
#include "os/limits.h"

namespace program {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t piece_size = std::size_t{256} << 10U;
// How long a task tries to start while no other runs, whose end might end the shortage.
constexpr std::chrono::seconds shortage_patience(3);
// A cluster manager signals every process of a node at once, and the executor need not be the first to get it.
constexpr std::chrono::milliseconds preemption_delay(1000);

capnp::Data::Reader as_data(const std::string& bytes) { return kj::arrayPtr(bytes.data(), bytes.size()).asBytes(); }

bool is_shortage(const std::system_error& error) {
  const int number = error.code().value();
  return number == EMFILE || number == ENFILE || number == EAGAIN || number == ENOMEM;
}

// A shell reports a signal that has ended its command as an exit status.
bool is_from_stop_signal(std::string_view failure) {
  return std::ranges::any_of(std::array{SIGHUP, SIGINT, SIGKILL, SIGTERM}, [&](int number) {
    return failure.starts_with("killed by signal " + std::to_string(number) + ' ') ||
           failure == "exit status " + std::to_string(128 + number);
  });
}

int milliseconds_between(Clock::time_point now, Clock::time_point deadline) {
  if (deadline == Clock::time_point::max()) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - now);
  return static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT_MAX));
}

}  // namespace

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
    if (streams_[0].size() + streams_[1].size() >= piece_size) send(nullptr);
  }

  /// `end` is null while the task runs.
  void send(const Slots::Taken::End* end) {
    do {
      // A task may have made its pipe larger than a message may be.
      const std::array piece{streams_[0].substr(0, piece_size), streams_[1].substr(0, piece_size)};
      for (std::string& bytes : streams_) bytes.erase(0, piece_size);
      if (runner_.slots_.are_abandoned()) return;
      const auto update = rpcenv::make_message<StatusUpdate>([&](StatusUpdate::Builder status) {
        status.setTask(task_);
        status.setOutput(as_data(piece[0]));
        status.setErrors(as_data(piece[1]));
        if (end == nullptr || !is_empty()) return;
        status.setHasEnded(true);
        status.setFailure(end->failure.value_or(""));
        status.setLeftProcesses(end->left_processes);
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

TaskRunner::TaskRunner(rpcenv::RpcEnv& env, Options options, rpcenv::RpcEndpointRef scheduler, const Guardian& guardian)
    : IsolatedRpcEndpoint(env, options.cores),
      options_(std::move(options)),
      scheduler_(std::move(scheduler)),
      environment_(own_environment()),
      slots_(options_.cores, guardian) {
  set_slow_handler_time({});
  const auto set = [this](const std::string& assignment) {
    std::erase_if(environment_, [name = assignment.substr(0, assignment.find('=') + 1)](const std::string& old) {
      return old.starts_with(name);
    });
    environment_.push_back(assignment);
  };
  if (const std::filesystem::path& folder = options_.working_folder; !folder.empty()) {
    // With the dot it must be a folder, and one that we may enter.
    working_folder_ =
        Descriptor(checked(::open((folder / ".").c_str(), O_PATH | O_CLOEXEC), "enter " + folder.native() + " (--wd)"));
    set("PWD=" + folder.native());
  }
  std::ranges::for_each(options_.variables, set);
  if (!options_.files.empty()) set("RPCENV_FILES=" + options_.files.native());
  set("RPCENV_TASK=");
  receive<LaunchTask>([this](const rpcenv::Message<LaunchTask>& task) {
    try {
      launch(*task);
    } catch (const std::exception& error) {
      // If the driver has gone, the executor is being told so.
      const auto* call = dynamic_cast<const rpcenv::RpcError*>(&error);
      if (call == nullptr || call->code() == rpcenv::ErrorCode::io_error)
        options_.give_up(with_limit_named(error.what()));
    }
  });
}

void TaskRunner::launch(LaunchTask::Reader task) {
  Report report(*this, task.getTask());
  Slots::Taken::End end{};
  try {
    if (const auto slot = start(task)) end = follow(*slot, std::chrono::microseconds(task.getTimeout()), report);
  } catch (const std::system_error& error) {
    // The only such error that lies with the task.
    if (error.code() != std::errc::argument_list_too_long) throw;
    end.failure = error.what();
  }
  if (pollfd abandoned{slots_.abandoned_descriptor(), POLLIN, 0}; end.failure && is_from_stop_signal(*end.failure))
    ::poll(&abandoned, 1, preemption_delay.count());
  report.send(&end);
}

// Waits out a shortage. Null if the tasks are abandoned.
std::unique_ptr<Slots::Taken> TaskRunner::start(LaunchTask::Reader task) {
  std::vector<std::string> environment = environment_;
  environment.back() += std::to_string(task.getTask() + 1);  // RPCENV_TASK.
  const Child::Command command{
      options_.shell.path(), options_.shell.arguments_for(task.getCommand()), environment, {}, working_folder_};
  for (const auto began = Clock::now(); !slots_.are_abandoned();
       std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    try {
      return std::make_unique<Slots::Taken>(slots_, command);
    } catch (const std::system_error& error) {
      const auto long_ago = Clock::now() - shortage_patience;
      if (!is_shortage(error) || (began < long_ago && !slots_.were_in_use_after(long_ago))) throw;
      std::call_once(shortage_warning_,
                     [&] { Console().say("a task waits to start: " + with_limit_named(error.what())); });
    }
  }
  return nullptr;
}

Slots::Taken::End TaskRunner::follow(Slots::Taken& slot, std::chrono::microseconds timeout, Report& report) const {
  const auto deadline = timeout.count() > 0 ? slots_.task_time() + timeout : Clock::time_point::max();
  std::array<pollfd, 4> watched{{{slot.ended_descriptor(), POLLIN, 0},
                                 {slots_.abandoned_descriptor(), POLLIN, 0},
                                 {slot.pipe(0), POLLIN, 0},
                                 {slot.pipe(1), POLLIN, 0}}};
  const auto take_output = [&] {
    for (const std::size_t stream : {0, 1}) report.take_from(slot.pipe(stream), stream);
  };
  bool is_late = false;
  for (; !is_late; take_output()) {
    const int wait = milliseconds_between(slots_.task_time(), deadline);
    ::poll(watched.data(), watched.size(), wait);
    if (watched[0].revents != 0 || watched[1].revents != 0) break;
    is_late = wait == 0;
  }
  Slots::Taken::End end = slot.end(watched[0].revents != 0, take_output);
  take_output();  // Only once: a process that left the session might write for ever.
  if (!is_late) return end;
  return {fmt::format("timed out after {:g}s (--task-timeout), then {}", std::chrono::duration<double>(timeout).count(),
                      end.failure.value_or("exit status 0")),
          false};
}

}  // namespace program
