#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "job/spool.h"
#include "job/task_file.h"

namespace program {

/// How a driver is to run its tasks.
struct Job {
  struct File {
    std::string name;
    std::string path;
  };

  std::string name;  ///< For people.
  std::vector<File> files = {};
  std::string shell = {};                   ///< Empty for /bin/sh.
  std::string working_folder = {};          ///< Empty for each executor's own.
  std::vector<std::string> variables = {};  ///< Each is NAME=VALUE.
  std::optional<std::chrono::nanoseconds> task_timeout = {};
  std::size_t retries = 0;
  std::optional<std::size_t> max_failures = {};
};

/// One try at a task, from its launch on.
struct Attempt {
  struct Piece {
    int descriptor;
    Spool::Extent extent;
  };

  Task task;
  std::string executor;
  std::size_t number;  ///< 1 for the first. Those that were lost do not count.
  std::chrono::system_clock::time_point start_time = std::chrono::system_clock::now();
  std::chrono::steady_clock::time_point began = std::chrono::steady_clock::now();
  std::vector<Piece> output = {};  ///< What is yet to be printed.
  std::size_t received = 0;        ///< The bytes of all its output.

  // Once it has ended.
  std::chrono::nanoseconds runtime = {};
  std::string failure = {};  ///< As in `StatusUpdate`.
};

}  // namespace program
