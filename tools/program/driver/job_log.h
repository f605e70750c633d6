#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "driver/job.h"
#include "os/system.h"

namespace program {

/// The record of a job's finished tasks, in the format of GNU parallel's --joblog. It is locked while this lives.
class JobLog {
 public:
  enum class State : std::uint8_t { absent, failed, succeeded };

  /// Makes the log or, to resume, reads what there is. Throws, and leaves the file as it was, if it exists and is not
  /// to be resumed, is in use, or is no log of `tasks`.
  JobLog(const std::string& path, bool is_resumed, const std::vector<Task>& tasks);

  /// What earlier runs have logged of `task`. One success outweighs any failures.
  State state_of(std::size_t task) const { return states_[task]; }
  /// Once its output is written. If that has gone to a file, its line waits for `commit`, or for others to join it.
  /// Any thread may call these two, and they throw `std::system_error`.
  void append(const Attempt& attempt);
  /// Syncs standard output and then writes the lines that wait, so that after a power cut the log names no task whose
  /// output is gone.
  void commit();

 private:
  void read();
  void take_line(std::string_view line, std::size_t number);
  bool is_cut_off(std::string_view last_line) const;

  const std::string name_;
  const std::vector<Task>& tasks_;
  std::vector<State> states_;
  Descriptor file_;
  bool has_header_ = false;

  const bool has_output_file_;
  std::mutex mutex_;
  std::string unwritten_;
  std::chrono::steady_clock::time_point unwritten_since_;
};

}  // namespace program
