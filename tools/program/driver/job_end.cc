#include "driver/job_end.h"

#include <utility>

#include <fmt/format.h>

namespace program {

using namespace std::chrono_literals;

// Without a log, nothing is gained by a long wait. With one, it lasts for as long as the reader goes on reading.
bool await_printer(Printer& printer, ExitWaiter& exit_waiter, Console& console, bool has_log) {
  if (printer.await_end(2s)) return true;
  if (!has_log) return false;
  exit_waiter.take_interruptions();  // One Ctrl-C may come as several signals.
  console.say_between_lines("printing the output of the finished tasks; interrupt again to give that up");
  auto last_write = std::chrono::steady_clock::now();
  for (std::size_t writes = printer.writes(); !printer.await_end(100ms);) {
    const auto now = std::chrono::steady_clock::now();
    if (std::exchange(writes, printer.writes()) != printer.writes()) last_write = now;
    if (now - last_write > 5s || exit_waiter.take_interruptions()) return false;
  }
  return true;
}

int report(const JobEnd& end, Console& console) {
  const auto& [status, why] = end.verdict;
  const auto& [unprinted, complaints, error] = end.remains;
  for (const std::string& complaint : complaints) console.say(complaint);
  if (!why.empty()) console.say(why);
  if (!error.empty() && error != why) console.say(error);

  const bool is_complete = end.progress.is_complete() && unprinted == 0;
  if (unprinted > 0) {
    console.say(fmt::format("discarded {} of finished tasks; {}", count_of(unprinted, "result"),
                            end.has_log ? "they are not in the job log, so they will run again"
                                        : "with --joblog FILE, a job that stops prints them all and can be resumed"));
  }
  std::string summary = summary_of(end.progress, is_complete ? "" : why.empty() ? "interrupted" : "stopped");
  if (end.skipped.all > 0)
    summary += fmt::format("; the job log had {} already", count_of(end.skipped.all, "more task"));
  if (end.skipped.failed > 0) summary += fmt::format(", of which {} failed (see --resume-failed)", end.skipped.failed);
  if (end.changed > 0) summary += fmt::format("; {} had changed since the job log", count_of(end.changed, "task"));
  if (end.has_log && !is_complete) summary += "; --resume runs the rest";
  console.say(summary);
  return end.progress.failed + end.skipped.failed > 0 ? 1 : status;
}

}  // namespace program
