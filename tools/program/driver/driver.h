#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "common/settings.h"

namespace program {

struct DriverOptions {
  std::string tasks;
  int local_executors = 0;
  std::optional<int> cores;
  std::vector<std::string> ssh;
  std::optional<std::string> ssh_file;
  std::string ssh_program;
  std::string working_folder;
  std::vector<std::string> variables;
  std::optional<std::chrono::nanoseconds> task_timeout;
  std::optional<int> port;
  std::optional<std::string> host;
  std::optional<std::string> bind;
  std::optional<std::string> address_file;
  std::vector<std::string> files;
  std::optional<std::string> shell;
  std::optional<std::string> job_log;
  bool resume = false;
  bool resume_failed = false;
  int retries = 0;
  std::optional<int> max_failures;
  bool unordered = false;
  bool progress = false;
};

/// Returns the exit status, or throws for a failure.
int run_driver(const DriverOptions& options, const CommonOptions& common);

}  // namespace program
