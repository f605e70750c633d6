#include "driver/scheduler.h"

#include <unistd.h>

#include <iomanip>
#include <sstream>

#include <boost/asio/post.hpp>

namespace program {
namespace {

constexpr int max_lost_attempts = 4;
constexpr std::size_t max_command_shown = 200;

}  // namespace

Scheduler::Scheduler(rpcenv::RpcEnv& env, Job job, Spool& spool, Printer& printer, Events events)
    : IsolatedThreadSafeRpcEndpoint(env),
      job_(std::move(job)),
      spool_(spool),
      printer_(printer),
      events_(std::move(events)) {
  receive_and_reply<RetrieveJobConfig>([this](const auto& /*request*/, const auto& call) {
    call.reply([&](RetrieveJobConfig::Reply::Builder reply) {
      auto files = reply.initFiles(job_.files.size());
      for (unsigned i = 0; i < files.size(); ++i) {
        files[i].setName(job_.files[i].name);
        files[i].setPath(job_.files[i].path);
      }
    });
  });
  receive_and_reply<RegisterExecutor>([this](const auto& request, const auto& call) {
    const Executor joined{request->getId(), this->env().ref(request->getRunner()), request->getCores()};
    Executor& executor = executors_.try_emplace(call.sender().id, joined).first->second;
    ++executors_seen_;
    executor_count_ = executors_.size();
    call.reply();
    offer_tasks(executor);
  });
  receive<StatusUpdate>([this](const auto& status, const rpcenv::Peer& sender) { on_status(*status, sender); });
}

void Scheduler::offer_tasks(Executor& executor) {
  while (executor.running.size() < executor.cores && (!to_retry_.empty() || next_new_ < job_.tasks.size())) {
    const std::size_t task = to_retry_.empty() ? next_new_++ : to_retry_.extract(to_retry_.begin()).value();
    executor.running.try_emplace(task);
    const auto timeout =
        std::chrono::ceil<std::chrono::microseconds>(job_.task_timeout.value_or(std::chrono::seconds(0)));
    const auto launch = rpcenv::make_message<LaunchTask>([&](LaunchTask::Builder message) {
      message.setTask(task);
      message.setCommand(job_.tasks[task].command);
      message.setTimeout(timeout.count());
    });
    // In a full outbox it waits in line. If it fails, the executor has gone, and its disconnect takes the task back.
    if (!executor.runner.try_send(launch))
      executor.runner.send(launch, std::chrono::hours::max(), [](const std::exception_ptr&) {});
  }
}

void Scheduler::on_status(StatusUpdate::Reader status, const rpcenv::Peer& sender) {
  // One that was taken for lost may connect again before it learns so.
  const auto found = executors_.find(sender.id);
  if (found == executors_.end() || !found->second.running.contains(status.getTask())) return;
  Executor& executor = found->second;
  Output& output = executor.running.at(status.getTask());
  for (const auto& [descriptor, data] :
       {std::pair(STDOUT_FILENO, status.getOutput()), std::pair(STDERR_FILENO, status.getErrors())}) {
    if (data.size() > 0) output.pieces.push_back({descriptor, spool_.store({data.asChars().begin(), data.size()})});
  }
  if (!status.getHasEnded()) return;
  Result result{std::move(output), status.getFailure()};
  executor.running.erase(status.getTask());
  offer_tasks(executor);
  end_task(status.getTask(), std::move(result));
}

void Scheduler::on_disconnected(const rpcenv::Peer& peer, const rpcenv::RpcError& why) {
  const auto lost = executors_.extract(peer.id);
  if (lost.empty() || is_done()) return;
  executor_count_ = executors_.size();
  events_.on_executor_lost(lost.mapped().id, why);
  for (const auto& [task, output] : lost.mapped().running) {
    for (const Output::Piece& piece : output.pieces) spool_.drop(piece.extent);
    if (++lost_attempts_[task] < max_lost_attempts) {
      to_retry_.insert(task);
    } else {
      end_task(task, {{}, "its executor was lost in " + std::to_string(max_lost_attempts) + " attempts"});
    }
  }
  for (auto& [id, executor] : executors_) offer_tasks(executor);
  check_idle();
}

void Scheduler::check_idle() {
  boost::asio::post(executor(), [this] {
    if (executors_.empty() && !is_done()) events_.on_idle();
  });
}

void Scheduler::end_task(std::size_t task, Result result) {
  lost_attempts_.erase(task);
  if (!result.failure.empty()) ++failed_;
  unprinted_.emplace(task, std::move(result));
  ++ended_;
  print_in_order();
}

void Scheduler::print_in_order() {
  for (; unprinted_.contains(next_to_print_); ++next_to_print_) {
    auto [output, failure] = std::move(unprinted_.extract(next_to_print_).mapped());
    const auto& [line, command] = job_.tasks[next_to_print_];
    if (!failure.empty()) {
      failure.insert(0, "the task on line " + std::to_string(line) + " failed, ");
      failure += ": " + command.substr(0, max_command_shown) + (command.size() > max_command_shown ? "..." : "");
    }
    printer_.print(std::move(output), std::move(failure));
  }
  if (!is_done()) return;
  std::ostringstream summary;
  summary << count_of(job_.tasks.size(), "task") << " ran on " << count_of(executors_seen_, "executor") << " in "
          << std::fixed << std::setprecision(2)
          << std::chrono::duration<double>(std::chrono::steady_clock::now() - began_).count() << "s";
  if (failed_ > 0) summary << ", and " << failed_ << " failed";
  printer_.finish(failed_ > 0 ? 1 : 0, summary.str());
}

// Such as a full disk. A stray message from some other program is no reason to give up.
void Scheduler::on_error(const std::exception_ptr& error) {
  const rpcenv::RpcError why = rpcenv::RpcError::from(error);
  if (why.code() != rpcenv::ErrorCode::unknown) return IsolatedThreadSafeRpcEndpoint::on_error(error);
  printer_.finish(1, why.what());
  executors_.clear();
}

}  // namespace program
