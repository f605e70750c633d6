#pragma once

#include <cstdint>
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
  /// Throws `std::system_error`.
  void append(const Attempt& attempt) const;

 private:
  void read();
  void take_line(std::string_view line, std::size_t number);
  bool is_cut_off(std::string_view last_line) const;

  const std::string name_;
  const std::vector<Task>& tasks_;
  std::vector<State> states_;
  Descriptor file_;
  bool has_header_ = false;
};

}  // namespace program
