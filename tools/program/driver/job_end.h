// What a driver does once its job is over, or is to stop.
#pragma once

#include <cstddef>

#include "driver/printer.h"
#include "driver/progress.h"
#include "job/task_feed.h"

namespace program {

/// Waits while `printer`, which has been or is being closed, prints its last. False if it is stuck on its reader.
bool await_printer(Printer& printer, ExitWaiter& exit_waiter, Console& console, bool has_log);

struct JobEnd {
  ExitWaiter::Verdict verdict;  ///< No words and a status of 1 mean an interruption.
  Progress progress;
  Printer::Remains remains;
  bool has_log;
  TaskFeed::Skipped skipped;
  std::size_t changed;  ///< As `JobLog` counts them.
};

/// Says the failures that are still untold, and how the job ended. Returns the exit status.
int report(const JobEnd& end, Console& console);

}  // namespace program
