// What a driver does once its job is over, or is to stop.
#pragma once

#include <cstddef>

#include "driver/printer.h"
#include "driver/progress.h"

namespace program {

/// Waits while `printer`, which has been or is being closed, prints its last. False if it is stuck on its reader.
bool await_printer(Printer& printer, ExitWaiter& exit_waiter, Console& console, bool has_log);

struct JobEnd {
  ExitWaiter::Verdict verdict;  ///< No words and a status of 1 mean an interruption.
  Progress progress;
  Printer::Remains remains;
  bool has_log;
  std::size_t skipped;         ///< Tasks that the log had already.
  std::size_t skipped_failed;  ///< Those of them that it has as failed.
};

/// Says the failures that are still untold, and how the job ended. Returns the exit status.
int report(const JobEnd& end, Console& console);

}  // namespace program
