#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <vector>

#include <rpcenv/endpoint_status.h>

#include "driver/progress.h"
#include "job/job.h"

namespace program {

/// What the status page shows of a job. No secret protects the page, so it gets a task's line and not its command.
class JobPage {
 public:
  explicit JobPage(const Job& job) : job_(job) {}

  /// Every try that fails, be it the last or not.
  void add_failure(const Attempt& attempt);

  struct View {
    Progress progress;
    bool is_halted;
    std::size_t unprinted;  ///< Results that wait for their turn, or for the reader.
    std::vector<const Attempt*> running = {};
    std::vector<std::string> suspects = {};  ///< The ids of executors.
  };
  rpcenv::EndpointStatus status(View view) const;

 private:
  std::string try_of(const Attempt& attempt) const;
  std::string problem_in(const View& view) const;

  const Job& job_;
  std::deque<std::vector<std::string>> failure_rows_;  // Newest first.
  std::size_t failures_ = 0;
};

}  // namespace program
