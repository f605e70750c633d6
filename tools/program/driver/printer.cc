#include "driver/printer.h"

#include <unistd.h>

#include <utility>

#include <fmt/format.h>

#include "os/limits.h"

namespace program {
namespace {

// Small enough for a slow reader to be told from one that has stopped.
constexpr std::size_t write_size = std::size_t{32} << 10U;

std::string complaint_about(const Attempt& result) {
  return fmt::format("the task on line {} failed, {}, on executor {}{}: {}", result.task.line, result.failure,
                     result.executor, result.number > 1 ? fmt::format(", in the last of {} tries", result.number) : "",
                     shortened(result.task.command));
}

}  // namespace

Printer::Printer(Order order, Spool& spool, JobLog* log, Console& console, ExitWaiter& exit_waiter)
    : order_(order), spool_(spool), log_(log), console_(console), exit_waiter_(exit_waiter), thread_([this] {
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

void Printer::add(Attempt result, std::size_t first_unfinished) {
  std::unique_lock lock(mutex_);
  const std::size_t turn = order_ == Order::of_tasks ? result.task.seq : added_++;
  first_undue_ = order_ == Order::of_tasks ? first_unfinished : added_;
  const bool is_due = turn < first_undue_;
  const bool is_urgent = !is_due && (result.output.empty() || !result.failure.empty());
  if (is_urgent) urgent_.push_back(turn);
  waiting_.emplace(turn, Result{std::move(result)});
  lock.unlock();
  if (is_due || is_urgent) changed_.notify_all();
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
    if (!result.failure.empty() && !result.is_told) remains.complaints.push_back(complaint_about(result));
  }
  return remains;
}

void Printer::run() {
  const auto has_due = [this] { return !waiting_.empty() && waiting_.begin()->first < first_undue_; };
  const auto has_work = [&] { return is_closed_ || !urgent_.empty() || has_due(); };
  for (std::unique_lock lock(mutex_);;) {
    if (log_ != nullptr && !has_work()) {
      lock.unlock();
      log_->commit();
      lock.lock();
    }
    changed_.wait(lock, has_work);
    if (waiting_.empty() || is_abandoned_) return;
    const bool is_urgent = !urgent_.empty();
    const auto next = is_urgent ? waiting_.find(urgent_.front()) : waiting_.begin();
    // One that is neither urgent nor due is left over at the close, and without a log it is discarded.
    const bool is_its_turn = next == waiting_.begin() && has_due();
    const bool is_printed = is_its_turn || (!is_urgent && log_ != nullptr);
    if (is_urgent) urgent_.pop_front();
    Result& result = next->second;
    lock.unlock();
    if ((is_printed || is_urgent) && !print(result, is_printed)) return;
    if (result.output.empty() && log_ != nullptr) log_->append(result);
    lock.lock();
    if (is_urgent && !result.output.empty()) continue;
    discarded_ += result.output.empty() ? 0 : 1;
    printed_weight_ += weight_of(result.task);
    waiting_.erase(next);
  }
}

std::string Printer::commit_log() const try {
  if (log_ != nullptr) log_->commit();
  return {};
} catch (const std::exception& error) {
  return with_limit_named(error.what());
}

bool Printer::print(Result& result, bool with_output) {
  const auto is_chosen = [&](const Attempt::Piece& piece) { return with_output || piece.descriptor == STDERR_FILENO; };
  for (const Attempt::Piece& piece : result.output) {
    if (!is_chosen(piece)) continue;
    const std::string bytes = spool_.load(piece.extent);
    for (std::size_t at = 0; at < bytes.size(); at += write_size, ++writes_) {
      if (is_abandoned_) return false;
      console_.pass_on(piece.descriptor, std::string_view(bytes).substr(at, write_size));
    }
    spool_.drop(piece.extent);
  }
  std::erase_if(result.output, is_chosen);
  if (result.failure.empty()) return true;
  // Or else `abandon` has taken it over.
  if (const std::lock_guard lock(mutex_); is_abandoned_ || std::exchange(result.is_told, true)) return true;
  console_.say(complaint_about(result));
  return true;
}

}  // namespace program
