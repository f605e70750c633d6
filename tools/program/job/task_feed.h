#pragma once

#include <cstddef>
#include <deque>
#include <string>

#include "job/job_log.h"
#include "job/task_file.h"

namespace program {

/// The tasks that are to run: those of the list, less those that the job log has. It throws for a bad list, and for one
/// that the log does not fit.
class TaskFeed {
 public:
  /// Reads all of a file that is no stream, so that a bad one is refused before anything runs.
  explicit TaskFeed(const std::string& path);

  /// What is at hand. For a stream, call it when `awaited` is readable. `log` may be null.
  std::deque<Task> take(JobLog* log, bool runs_failed);
  /// A stream's descriptor, or -1 if that has ended or is far ahead of the `weight_of` all that is printed.
  int awaited(std::size_t printed_weight) const;
  bool has_ended() const { return file_.has_ended(); }

  struct Skipped {
    std::size_t all = 0;
    std::size_t failed = 0;  ///< Those of them that the log has as failed.
  };
  Skipped skipped() const { return skipped_; }

 private:
  TaskFile file_;
  std::deque<Task> read_ahead_;
  Skipped skipped_;
  std::size_t taken_weight_ = 0;
};

}  // namespace program
