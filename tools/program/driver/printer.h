#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "job/job.h"
#include "job/job_log.h"
#include "os/console.h"
#include "os/exit_waiter.h"

namespace program {

/// Prints each finished task in its turn, and then logs it. A failure is told at once, and a task with nothing left to
/// print is logged at once. It has a thread of its own, which outlasts the env: a reader of our output may be slow. It
/// decides the exit once all is printed, or cannot be. Any thread may call it.
class Printer {
 public:
  enum class Order : std::uint8_t { of_tasks, of_ends };

  /// `log` may be null.
  Printer(Order order, Spool& spool, JobLog* log, Console& console, ExitWaiter& exit_waiter);
  Printer(const Printer&) = delete;
  Printer& operator=(const Printer&) = delete;
  ~Printer();

  /// The attempt that counts for its task. No result that is yet to come has a Seq below `first_unfinished`.
  void add(Attempt result, std::size_t first_unfinished);
  /// No more will come. Results that lie behind a missing one are then printed only if there is a log to say so.
  void close();
  /// False if its thread has not ended by then.
  bool await_end(std::chrono::milliseconds limit);

  /// Rises while the reader takes bytes.
  std::size_t writes() const { return writes_; }
  std::size_t waiting_results() const;
  /// The `weight_of` the tasks that it is done with.
  std::size_t printed_weight() const { return printed_weight_; }

  struct Remains {
    std::size_t unprinted;                ///< How many results.
    std::vector<std::string> complaints;  ///< For the failures that it has not reported.
    std::string error;                    ///< What stopped it, if anything did.
  };
  /// Prints no more.
  Remains abandon();

 private:
  struct Result : Attempt {
    bool is_told = false;  // Its failure, if it has one.
  };

  void run();
  /// Returns what went wrong, if anything did.
  std::string commit_log() const;
  /// Prints and drops its pieces for standard error, and perhaps for standard output too. False if it was abandoned.
  bool print(Result& result, bool with_output);

  const Order order_;
  Spool& spool_;
  JobLog* const log_;
  Console& console_;
  ExitWaiter& exit_waiter_;
  std::atomic<bool> is_abandoned_ = false;
  std::atomic<std::size_t> writes_ = 0;
  std::atomic<std::size_t> printed_weight_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::size_t, Result> waiting_;  // By turn, with the one that is being printed.
  std::deque<std::size_t> urgent_;         // The turns of those to look at before they are due.
  std::size_t added_ = 0;
  std::size_t first_undue_ = 0;
  std::size_t discarded_ = 0;
  bool is_closed_ = false;
  bool has_ended_ = false;
  std::string error_;
  std::thread thread_;
};

}  // namespace program
