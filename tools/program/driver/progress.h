// How far a job has come, and the ways to say so.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>

#include "os/console.h"

namespace program {

/// The counts of tasks are those of this run.
struct Progress {
  using Clock = std::chrono::steady_clock;

  std::size_t tasks = 0;
  bool expects_more = true;  ///< The list has not ended.
  std::size_t done = 0;      ///< With success.
  std::size_t failed = 0;
  std::size_t running = 0;
  std::size_t executors = 0;
  std::size_t executors_seen = 0;
  Clock::time_point began = Clock::now();
  std::optional<Clock::time_point> first_launch = {};

  std::size_t ended() const { return done + failed; }
  std::size_t waiting() const { return tasks - ended() - running; }
  bool is_complete() const { return !expects_more && ended() == tasks; }
};

/// Such as "8 tasks ran on 2 executors in 1.50s, and 1 failed". For a job that `was` "interrupted" or "stopped", it
/// begins such as "interrupted after 3 of 8 tasks".
std::string summary_of(const Progress& progress, std::string_view was = {});

/// Draws the bar on a terminal. Elsewhere, if it is asked to, it says a line now and then.
class ProgressDisplay {
 public:
  ProgressDisplay(Console& console, bool wants_lines) : console_(console), wants_lines_(wants_lines) {}

  /// If so, call `show` several times a second.
  bool is_on() const { return console_.shows_progress() || wants_lines_; }
  void show(const Progress& progress);

 private:
  Console& console_;
  const bool wants_lines_;
  Progress::Clock::duration next_line_ = std::chrono::seconds(1);  // From the job's start.
};

}  // namespace program
