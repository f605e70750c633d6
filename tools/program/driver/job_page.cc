#include "driver/job_page.h"

#include <algorithm>

#include <boost/algorithm/string/join.hpp>
#include <fmt/core.h>

namespace program {
namespace {

using rpcenv::EndpointStatus;
using std::to_string;

constexpr std::size_t most_rows = EndpointStatus::max_rows / 2;

std::string age_of(const Attempt& attempt) {
  return span_of(std::chrono::floor<std::chrono::seconds>(Progress::Clock::now() - attempt.began));
}

EndpointStatus::Figure figure(const char* name, std::size_t value, std::size_t goal = 0) {
  return {name, static_cast<double>(value), static_cast<double>(goal)};
}

}  // namespace

void JobPage::add_failure(const Attempt& attempt) {
  if (failure_rows_.size() == most_rows) failure_rows_.pop_back();
  failure_rows_.push_front({to_string(++failures_), to_string(attempt.task.line), shortened(attempt.failure),
                            attempt.executor, try_of(attempt), age_of(attempt)});
}

EndpointStatus JobPage::status(View view) const {
  const Progress& progress = view.progress;
  std::ranges::sort(view.running, {}, &Attempt::began);
  view.running.resize(std::min(view.running.size(), most_rows));
  std::vector<EndpointStatus::Table> tables;
  tables.push_back({"Failures, newest first",
                    {"No.", "Line", "Cause", "Executor", "Try", "Ran for"},
                    {failure_rows_.begin(), failure_rows_.end()},
                    failures_ - failure_rows_.size()});
  tables.push_back({"Running tasks",
                    {"Task", "Line", "Executor", "Try", "Running for"},
                    {},
                    progress.running - view.running.size()});
  for (const Attempt* attempt : view.running) {
    tables.back().rows.push_back({to_string(attempt->task.seq), to_string(attempt->task.line), attempt->executor,
                                  try_of(*attempt), age_of(*attempt)});
  }
  const char* end = progress.is_complete() ? "Finished" : view.is_halted ? "Stopped" : nullptr;
  return {.figures = {figure("done", progress.done, progress.tasks), figure("failed", progress.failed),
                      figure("running", progress.running), figure("waiting", progress.waiting()),
                      figure("retried", failures_ - progress.failed), figure("unprinted", view.unprinted),
                      figure("executors", progress.executors)},
          .problem = problem_in(view),
          .title = job_.name,
          .outcome = end == nullptr ? "" : fmt::format("{}, {} of {}", end, progress.ended(), progress.tasks),
          .tables = std::move(tables)};
}

std::string JobPage::try_of(const Attempt& attempt) const {
  return job_.retries == 0 ? to_string(attempt.number) : fmt::format("{} of {}", attempt.number, job_.retries + 1);
}

std::string JobPage::problem_in(const View& view) const {
  const Progress& progress = view.progress;
  const bool goes_on = !view.is_halted && !progress.is_complete();
  std::vector<std::string> parts;
  if (goes_on && progress.executors == 0 && progress.waiting() > 0) {
    parts.push_back(fmt::format("no executor {} to run {}", progress.executors_seen == 0 ? "has joined" : "is left",
                                count_of(progress.waiting(), "task")));
  }
  if (progress.failed > 0)
    parts.push_back(fmt::format("{} of {} failed", progress.failed, count_of(progress.tasks, "task")));
  if (goes_on && failures_ > progress.failed)
    parts.push_back("failures have led to " + count_of(failures_ - progress.failed, "extra run"));
  if (goes_on && !view.suspects.empty())
    parts.push_back(shortened("tasks keep failing on executor " + boost::join(view.suspects, ", ")));
  return boost::join(parts, ", and ");
}

}  // namespace program
