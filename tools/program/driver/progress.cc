#include "driver/progress.h"

#include <algorithm>

#include <fmt/format.h>

namespace program {
namespace {

using namespace std::chrono_literals;
using Clock = Progress::Clock;
using Seconds = std::chrono::duration<double>;

// The most serious comes first, since a narrow terminal cuts the end.
std::string note_on(const Progress& progress) {
  std::string note = fmt::format("{}/{}{}", progress.ended(), progress.tasks, progress.expects_more ? "+" : "");
  if (progress.failed > 0) note += fmt::format(", {} failed", progress.failed);
  if (progress.ended() > 0 && progress.ended() < progress.tasks && progress.executors > 0 && !progress.expects_more) {
    const Seconds each = (Clock::now() - *progress.first_launch) / Seconds::rep(progress.ended());
    const auto left = std::chrono::ceil<std::chrono::seconds>(each * (progress.tasks - progress.ended()));
    note += fmt::format(", about {} left", span_of(left));
  }
  return note + ", on " + count_of(progress.executors, "executor");
}

}  // namespace

std::string summary_of(const Progress& progress, std::string_view was) {
  const std::string tasks = count_of(progress.tasks, "task");
  std::string summary =
      was.empty()
          ? fmt::format("{} ran on {} in {:.2f}s", tasks, count_of(progress.executors_seen, "executor"),
                        Seconds(Clock::now() - progress.began).count())
          : fmt::format("{} after {} of {}{}", was, progress.ended(), tasks, progress.expects_more ? " so far" : "");
  if (progress.failed > 0) summary += fmt::format(", and {} failed", progress.failed);
  return summary;
}

void ProgressDisplay::show(const Progress& progress) {
  // With nothing to do, it would only be in the way of someone who types the next task.
  if (!is_on() || progress.ended() == progress.tasks) return;
  if (console_.shows_progress()) return console_.show_progress(progress.ended(), progress.tasks, note_on(progress));
  const Clock::duration age = Clock::now() - progress.began;
  if (age < next_line_ || !console_.say_between_lines(note_on(progress))) return;
  next_line_ = age + std::clamp<Clock::duration>(age / 10, 2s, 1min);
}

}  // namespace program
