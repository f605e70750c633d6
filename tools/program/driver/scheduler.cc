#include "driver/scheduler.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include <boost/asio/post.hpp>
#include <fmt/format.h>

#include "os/limits.h"

namespace program {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_lost_attempts = 4;

std::string leftovers_of(const Job& job, const Task& task) {
  const bool is_for_bash = job.shell.empty() && task.command.find("&>") != std::string::npos;
  return fmt::format("as it left processes behind, which were killed ({})",
                     is_for_bash ? "to sh, '&>' puts a command in the background, so pass --shell bash"
                                 : "if it puts a command in the background with '&', end it with 'wait'");
}

}  // namespace

Scheduler::Scheduler(rpcenv::RpcEnv& env, const Job& job, Spool& spool, Printer& printer, Events events)
    : IsolatedThreadSafeRpcEndpoint(env), job_(job), spool_(spool), printer_(printer), events_(std::move(events)) {
  receive_and_reply<RetrieveJobConfig>([this](const auto& request, const auto& call) { on_retrieve(*request, call); });
  receive_and_reply<RegisterExecutor>([this](const auto& request, const auto& call) { on_register(*request, call); });
  receive_and_reply<DrainExecutor>([this](const auto& /*request*/, const auto& call) { on_drain(call); });
  receive<StatusUpdate>([this](const auto& status, const rpcenv::Peer& sender) {
    // Such as a full disk. What else a message may throw fails only that message.
    try {
      on_status(*status, sender);
    } catch (const std::system_error& error) {
      give_up(with_limit_named(error.what()));
    } catch (const std::bad_alloc& error) {
      give_up(with_limit_named(error.what()));
    }
  });
}

void Scheduler::on_start() {
  publish_to_page();
  every(250ms, [this] {
    offer_tasks_to_all();  // A suspect's pause may be over.
    publish_progress();
    publish_to_page();
  });
}

void Scheduler::on_stop() {
  publish_to_page();
  printer_.close();
}

void Scheduler::add(std::deque<Task> tasks, bool is_last) {
  boost::asio::post(executor(), [this, tasks = std::move(tasks), is_last]() mutable {
    progress_.tasks += tasks.size();
    progress_.expects_more = !is_last;
    queue_.add(std::move(tasks));
    offer_tasks_to_all();
    publish_progress();
  });
}

void Scheduler::on_retrieve(RetrieveJobConfig::Reader request, const rpcenv::RpcCallContext<RetrieveJobConfig>& call) {
  if (!request.getAppliesEnvironment() && (!job_.working_folder.empty() || !job_.variables.empty()))
    return call.send_failure("the job has --wd or --env, which need an executor of rpcenv 0.3 or later");
  call.reply([&](RetrieveJobConfig::Reply::Builder reply) {
    reply.setShell(job_.shell);
    reply.setWorkingFolder(job_.working_folder);
    auto variables = reply.initVariables(job_.variables.size());
    for (unsigned i = 0; i < variables.size(); ++i) variables.set(i, job_.variables[i]);
    auto files = reply.initFiles(job_.files.size());
    for (unsigned i = 0; i < files.size(); ++i) {
      files[i].setName(job_.files[i].name);
      files[i].setPath(job_.files[i].path);
    }
  });
}

void Scheduler::on_register(RegisterExecutor::Reader request, const rpcenv::RpcCallContext<RegisterExecutor>& call) {
  const rpcenv::PeerId peer = call.sender().id;
  const Executor joined{call.sender(), shortened(request.getId().cStr()), env().ref(request.getRunner()),
                        request.getCores()};
  if (joined.id.empty() || !joined.runner || joined.cores == 0)
    return call.send_failure("an executor needs an id, a runner and at least one core");
  const auto [entry, is_new] = executors_.try_emplace(peer, joined);
  if (!is_new) return call.send_failure("this process has registered already");
  queue_.count_on(peer, true);
  ++progress_.executors_seen;
  call.reply();
  offer_tasks(entry->second);
  publish_progress();
}

void Scheduler::on_drain(const rpcenv::RpcCallContext<DrainExecutor>& call) {
  const auto found = executors_.find(call.sender().id);
  if (found == executors_.end()) return call.send_failure("this process is no executor of the job");
  call.reply();
  found->second.is_draining = true;
  queue_.count_on(found->first, false);
  offer_tasks_to_all();
}

void Scheduler::offer_tasks(Executor& executor) {
  if (executor.is_draining && executor.running.empty()) env().disconnect(executor.peer, "it is drained");
  if (executor.is_draining) return;
  while (executor.running.size() < executor.cores && executor.streak.may_launch() && !is_halted_) {
    const TaskQueue::Begun* begun = queue_.take(executor.peer.id);
    if (begun == nullptr) return;
    launch(*begun, executor);
  }
}

void Scheduler::offer_tasks_to_all() {
  for (auto& [peer, executor] : executors_) offer_tasks(executor);
}

void Scheduler::launch(const TaskQueue::Begun& begun, Executor& executor) {
  executor.running.try_emplace(begun.task.seq, Attempt{begun.task, executor.id, begun.failures + 1});
  executor.streak.on_launch();
  ++progress_.running;
  if (!progress_.first_launch) progress_.first_launch = Progress::Clock::now();
  const auto message = rpcenv::make_message<LaunchTask>([&](LaunchTask::Builder out) {
    out.setTask(begun.task.seq - 1);
    out.setCommand(begun.task.command);
    out.setTimeout(std::chrono::ceil<std::chrono::microseconds>(job_.task_timeout.value_or(0s)).count());
  });
  // In a full outbox it waits in line. If it fails, the executor has gone, and its disconnect takes the task back.
  if (!executor.runner.try_send(message))
    executor.runner.send(message, std::chrono::hours::max(), [](const std::exception_ptr&) {});
}

void Scheduler::on_status(StatusUpdate::Reader status, const rpcenv::Peer& sender) {
  // One that was taken for lost may connect again before it learns so.
  const auto found = executors_.find(sender.id);
  const std::size_t seq = status.getTask() + 1;
  if (found == executors_.end() || !found->second.running.contains(seq)) return;
  Executor& executor = found->second;
  // Out of the table while it can fail, so that an attempt with a piece missing never counts.
  auto entry = executor.running.extract(seq);
  Attempt& attempt = entry.mapped();
  for (const auto& [descriptor, data] :
       {std::pair(STDOUT_FILENO, status.getOutput()), std::pair(STDERR_FILENO, status.getErrors())}) {
    if (data.size() > 0) attempt.output.push_back({descriptor, spool_.store({data.asChars().begin(), data.size()})});
    attempt.received += data.size();
  }
  if (!status.getHasEnded()) return void(executor.running.insert(std::move(entry)));

  --progress_.running;
  attempt.failure = status.getFailure();
  if (attempt.failure.empty() && status.getLeftProcesses()) attempt.failure = leftovers_of(job_, attempt.task);
  judge(executor, !attempt.failure.empty());
  if (!attempt.failure.empty() && attempt.number <= job_.retries) {
    page_.add_failure(attempt);
    ++queue_.at(seq).failures;
    queue_.at(seq).failed_on.insert(executor.peer.id);
    run_again(attempt);
    offer_tasks_to_all();
  } else {
    end_task(std::move(attempt));
    offer_tasks(executor);
  }
  publish_progress();
}

void Scheduler::judge(Executor& executor, bool has_failed) {
  executor.has_just_failed = has_failed;
  if (!has_failed) return acquit(executor);
  const auto sound = std::ranges::count_if(executors_, [](const auto& entry) { return !entry.second.has_just_failed; });
  if (sound == 0) return acquit(executor);
  const bool was_suspect = executor.streak.is_suspect();
  executor.streak.add(static_cast<double>(sound) / static_cast<double>(executors_.size() - 1));
  if (was_suspect || !executor.streak.is_suspect()) return;
  queue_.count_on(executor.peer.id, false);
  events_.on_news(
      fmt::format("executor {} has failed {} tasks in a row, unlike the others, so it gets fewer until one succeeds",
                  executor.id, executor.streak.length()));
}

void Scheduler::acquit(Executor& executor) {
  if (std::exchange(executor.streak, {}).is_suspect()) queue_.count_on(executor.peer.id, !executor.is_draining);
}

void Scheduler::on_disconnected(const rpcenv::Peer& peer, const rpcenv::RpcError& why) {
  auto lost = executors_.extract(peer.id);
  if (lost.empty()) return;
  queue_.count_on(peer.id, false);
  progress_.running -= lost.mapped().running.size();
  if (!is_halted_ && !progress_.is_complete()) {
    const bool is_drained = lost.mapped().is_draining && lost.mapped().running.empty();
    events_.on_news("executor " + lost.mapped().id +
                    (is_drained ? " has finished its tasks and left"
                                : std::string(" has gone, and its tasks will run again: ") + why.what()));
  }
  // If an executor was told to stop, or left at a limit of its own, its tasks are not to blame.
  const bool may_be_their_fault = !is_halted_ && why.code() == rpcenv::ErrorCode::peer_lost;
  for (auto& [seq, attempt] : lost.mapped().running) {
    if (!may_be_their_fault || ++queue_.at(seq).losses < max_lost_attempts) {
      run_again(attempt);
      continue;
    }
    for (const Attempt::Piece& piece : std::exchange(attempt.output, {})) spool_.drop(piece.extent);
    attempt.received = 0;
    attempt.failure = fmt::format("its executor was lost in {} attempts", max_lost_attempts);
    end_task(std::move(attempt));
  }
  // With none but suspects left, a pause would only hold up the job.
  if (std::ranges::all_of(executors_, [](const auto& entry) { return entry.second.streak.is_suspect(); })) {
    for (auto& [id, executor] : executors_) acquit(executor);
  }
  offer_tasks_to_all();
  publish_progress();
  check_idle();
}

void Scheduler::check_idle() {
  boost::asio::post(executor(), [this] {
    if (executors_.empty() && !is_halted_ && !progress_.is_complete()) events_.on_idle();
  });
}

void Scheduler::run_again(const Attempt& attempt) {
  for (const Attempt::Piece& piece : attempt.output) spool_.drop(piece.extent);
  queue_.put_back(attempt.task.seq);
}

void Scheduler::end_task(Attempt result) {
  result.runtime = Progress::Clock::now() - result.began;
  queue_.finish(result.task.seq);
  const bool has_failed = !result.failure.empty();
  ++(has_failed ? progress_.failed : progress_.done);
  if (has_failed) page_.add_failure(result);
  printer_.add(std::move(result), queue_.first_unfinished());
  if (has_failed && progress_.failed == job_.max_failures && !progress_.is_complete())
    give_up(fmt::format("{} failed, so the job is stopped (--max-failures)", count_of(progress_.failed, "task")));
}

Progress Scheduler::progress() const {
  const std::lock_guard lock(mutex_);
  return published_;
}

void Scheduler::publish_progress() {
  progress_.executors = executors_.size();
  if (progress_.is_complete()) printer_.close();
  const std::lock_guard lock(mutex_);
  published_ = progress_;
}

void Scheduler::publish_to_page() {
  JobPage::View view{progress_, is_halted_, printer_.waiting_results()};
  for (const auto& [peer, executor] : executors_) {
    for (const auto& [seq, attempt] : executor.running) view.running.push_back(&attempt);
    if (executor.streak.is_suspect()) view.suspects.push_back(executor.id);
  }
  publish_status(page_.status(std::move(view)));
}

void Scheduler::give_up(const std::string& why) {
  halt();
  events_.on_halt(why);
}

}  // namespace program
