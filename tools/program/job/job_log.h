#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "job/job.h"
#include "os/system.h"

namespace program {

/// The record of a job's finished tasks, in the format of GNU parallel's --joblog. It is locked while this lives.
class JobLog {
 public:
  enum class State : std::uint8_t { absent, failed, succeeded };

  /// Makes the log or, to resume, reads what there is. Throws, and leaves the file as it was, if it exists and is not
  /// to be resumed, is in use, or is no job log.
  JobLog(const std::string& path, bool is_resumed);

  /// What earlier runs have logged with the Seq and the command of `task`. One success outweighs any failures. Call it
  /// for each task in turn. Throws once it is clear that a task which has succeeded now has another Seq.
  State look_up(const Task& task);
  /// Throws if earlier runs have logged a Seq over `tasks`.
  void check_none_beyond(std::size_t tasks) const;
  /// How many of the tasks so far are logged only with other commands.
  std::size_t changed() const { return changed_; }

  /// Once its output is written. If that has gone to a file, its line waits for `commit`, or for others to join it.
  /// Any thread may call these two, and they throw `std::system_error`.
  void append(const Attempt& attempt);
  /// Syncs standard output and then writes the lines that wait, so that after a power cut the log names no task whose
  /// output is gone.
  void commit();

 private:
  struct Record {
    std::size_t seq;
    std::size_t command_hash;
    std::size_t line;  // Of the log.
    State state;
  };

  void read();
  void take_line(std::string_view line, std::size_t number);
  [[noreturn]] void refuse(std::size_t line, const std::string& why) const;

  const std::string name_;
  Descriptor file_;
  bool has_header_ = false;

  std::vector<Record> records_;  // By Seq.
  // By the hash of their command: successes that are of no task now, and the lines of tasks that have no record.
  std::unordered_map<std::size_t, Record> unclaimed_;
  std::unordered_map<std::size_t, std::size_t> unlogged_;
  std::size_t changed_ = 0;

  const bool has_output_file_;
  std::mutex mutex_;
  std::string unwritten_;
  std::chrono::steady_clock::time_point unwritten_since_;
};

}  // namespace program
