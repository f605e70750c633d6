#include "driver/printer.h"

#include <unistd.h>

#include <algorithm>

#include <fmt/format.h>

#include "os/limits.h"

namespace program {
namespace {

// Small enough for a slow reader to be told from one that has stopped.
constexpr std::size_t write_size = std::size_t{32} << 10U;

}  // namespace

Printer::Printer(const Job& job, Order order, Spool& spool, JobLog* log, Console& console, ExitWaiter& exit_waiter)
    : job_(job), order_(order), spool_(spool), log_(log), console_(console), exit_waiter_(exit_waiter), thread_([this] {
        std::string error;
        try {
          run();
        } catch (const std::exception& thrown) {
          error = with_limit_named(thrown.what());
        }
        if (std::string fault = commit_log(); error.empty()) error = std::move(fault);
        exit_waiter_.decide(error.empty() ? 0 : 1, error);
        const std::lock_guard lock(mutex_);
        error_ = std::move(error);
        has_ended_ = true;
        changed_.notify_all();
      }) {}

Printer::~Printer() {
  is_abandoned_ = true;
  close();
  thread_.join();
}

void Printer::add(Attempt result) {
  const std::size_t place = std::ranges::lower_bound(job_.to_run, result.task) - job_.to_run.begin();
  std::unique_lock lock(mutex_);
  const std::size_t turn = order_ == Order::of_tasks ? place : added_++;
  waiting_.emplace(turn, std::move(result));
  if (turn != next_turn_) return;
  lock.unlock();
  changed_.notify_all();
}

void Printer::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  changed_.notify_all();
}

bool Printer::await_end(std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, limit, [this] { return has_ended_; });
}

std::size_t Printer::waiting_results() const {
  const std::lock_guard lock(mutex_);
  return waiting_.size();
}

Printer::Remains Printer::abandon() {
  is_abandoned_ = true;
  const std::string fault = commit_log();
  const std::lock_guard lock(mutex_);
  Remains remains{discarded_ + waiting_.size(), {}, error_.empty() ? fault : error_};
  for (const auto& [turn, result] : waiting_) {
    if (!result.failure.empty()) remains.complaints.push_back(complaint_about(result));
  }
  return remains;
}

void Printer::run() {
  std::unique_lock lock(mutex_);
  while (next_turn_ < job_.to_run.size()) {
    const auto has_next = [this] { return is_closed_ || waiting_.contains(next_turn_); };
    if (log_ != nullptr && !has_next()) {
      lock.unlock();
      log_->commit();
      lock.lock();
    }
    changed_.wait(lock, has_next);
    if (waiting_.empty() || is_abandoned_) return;
    const auto first = waiting_.begin();
    const bool is_its_turn = first->first == next_turn_;
    const bool is_discarded = !is_its_turn && log_ == nullptr;
    lock.unlock();
    print(first->second, is_discarded);
    lock.lock();
    waiting_.erase(first);
    next_turn_ += is_its_turn ? 1 : 0;
    discarded_ += is_discarded ? 1 : 0;
  }
}

std::string Printer::commit_log() const try {
  if (log_ != nullptr) log_->commit();
  return {};
} catch (const std::exception& error) {
  return with_limit_named(error.what());
}

// Of a result that is discarded, only a failure is told, with its standard error.
void Printer::print(const Attempt& result, bool is_discarded) {
  const bool has_failed = !result.failure.empty();
  for (const auto& [descriptor, extent] : result.output) {
    if (is_discarded && (descriptor != STDERR_FILENO || !has_failed)) continue;
    const std::string bytes = spool_.load(extent);
    for (std::size_t at = 0; at < bytes.size(); at += write_size, ++writes_) {
      if (is_abandoned_) return;
      console_.pass_on(descriptor, std::string_view(bytes).substr(at, write_size));
    }
    spool_.drop(extent);
  }
  if (log_ != nullptr) log_->append(result);
  if (has_failed && !is_abandoned_) console_.say(complaint_about(result));
}

std::string Printer::complaint_about(const Attempt& result) const {
  const auto& [line, command] = job_.tasks[result.task];
  return fmt::format("the task on line {} failed, {}, on executor {}{}: {}", line, result.failure, result.executor,
                     result.number > 1 ? fmt::format(", in the last of {} tries", result.number) : "",
                     shortened(command));
}

}  // namespace program
