#include "job/task_feed.h"

#include <utility>

namespace program {
namespace {

constexpr std::size_t most_weight_held = std::size_t{32} << 20U;

}  // namespace

TaskFeed::TaskFeed(const std::string& path) : file_(path, "tasks") {
  if (!file_.is_stream()) read_ahead_ = file_.read_all();
}

std::deque<Task> TaskFeed::take(JobLog* log, bool runs_failed) {
  std::deque<Task> tasks = has_ended() ? std::exchange(read_ahead_, {}) : file_.read_some();
  std::deque<Task> to_run;
  for (; !tasks.empty(); tasks.pop_front()) {
    const JobLog::State state = log != nullptr ? log->look_up(tasks.front()) : JobLog::State::absent;
    if (state == JobLog::State::absent || (state == JobLog::State::failed && runs_failed)) {
      taken_weight_ += weight_of(to_run.emplace_back(std::move(tasks.front())));
    } else {
      ++skipped_.all;
      skipped_.failed += state == JobLog::State::failed ? 1 : 0;
    }
  }
  if (has_ended() && log != nullptr) log->check_none_beyond(file_.count());
  return to_run;
}

int TaskFeed::awaited(std::size_t printed_weight) const {
  return taken_weight_ - printed_weight < most_weight_held ? file_.descriptor() : -1;
}

}  // namespace program
