#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "driver/job.h"
#include "driver/job_log.h"
#include "os/console.h"
#include "os/exit_waiter.h"

namespace program {

/// Prints each finished task in its turn, and then logs it. It has a thread of its own, which outlasts the env: a
/// reader of our output may be slow. It decides the exit once all is printed, or cannot be. Any thread may call it.
class Printer {
 public:
  enum class Order : std::uint8_t { of_tasks, of_ends };

  /// `log` may be null.
  Printer(const Job& job, Order order, Spool& spool, JobLog* log, Console& console, ExitWaiter& exit_waiter);
  Printer(const Printer&) = delete;
  Printer& operator=(const Printer&) = delete;
  ~Printer();

  /// The attempt that counts for its task.
  void add(Attempt result);
  /// No more will come. Results that lie behind a missing one are then printed only if there is a log to say so.
  void close();
  /// False if its thread has not ended by then.
  bool await_end(std::chrono::milliseconds limit);

  /// Rises while the reader takes bytes.
  std::size_t writes() const { return writes_; }
  std::size_t waiting_results() const;

  struct Remains {
    std::size_t unprinted;                ///< How many results.
    std::vector<std::string> complaints;  ///< For the failures that it has not reported.
    std::string error;                    ///< What stopped it, if anything did.
  };
  /// Prints no more.
  Remains abandon();

 private:
  void run();
  /// Returns what went wrong, if anything did.
  std::string commit_log() const;
  void print(const Attempt& result, bool is_discarded);
  std::string complaint_about(const Attempt& result) const;

  const Job& job_;
  const Order order_;
  Spool& spool_;
  JobLog* const log_;
  Console& console_;
  ExitWaiter& exit_waiter_;
  std::atomic<bool> is_abandoned_ = false;
  std::atomic<std::size_t> writes_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::size_t, Attempt> waiting_;  // By turn, with the one that is being printed.
  std::size_t added_ = 0;
  std::size_t next_turn_ = 0;
  std::size_t discarded_ = 0;
  bool is_closed_ = false;
  bool has_ended_ = false;
  std::string error_;
  std::thread thread_;
};

}  // namespace program
