#pragma once

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <sstream>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "tests/support/errors.h"
#include "tests/support/process.h"
#include "tests/support/waiting.h"

namespace test {

/// Runs real drivers and executors in a folder of its own.
class Job : public testing::Test {
 protected:
  Process::Result run_tasks(std::string_view tasks, const std::string& flags = "--local-executors 2") const {
    folder.write("tasks", tasks);
    return run(folder, "exec rpcenv driver --tasks tasks " + flags);
  }

  Process start_driver(std::string_view tasks, const std::string& flags = "") const {
    folder.write("tasks", tasks);
    return {folder, "exec rpcenv driver --tasks tasks --address-file address " + flags};
  }

  /// Its tasks find `name` in $EXECUTOR.
  Process start_executor(const std::string& name, const std::string& flags = "--cores 1") const {
    return {folder, "EXECUTOR=" + name + " exec rpcenv executor --driver " + first_line_of("address") + ' ' + flags};
  }

  /// Waits until `file` has that many whole lines.
  std::vector<std::string> lines_of(const std::string& file, std::size_t count) const {
    std::vector<std::string> lines;
    const auto has_them = [&] {
      lines.clear();
      std::istringstream text(folder.read(file));
      for (std::string line; std::getline(text, line) && !text.eof();) lines.push_back(line);
      return lines.size() >= count;
    };
    if (!eventually(has_them)) throw std::runtime_error(file + " does not get its lines");
    return lines;
  }
  std::string first_line_of(const std::string& file) const { return lines_of(file, 1).front(); }

  /// Whether each process whose id is a line of `file` ends.
  bool all_end(const std::string& file) const {
    return std::ranges::all_of(lines_of(file, 1), [](const std::string& id) {
      return eventually([&] { return !is_running(std::stoi(id)); });
    });
  }

  Folder folder;
};

/// Notes the ids of its shell and of a child in `pids`, and stays.
inline constexpr std::string_view lasting_task = "sleep 100 & echo $! >> pids; echo $$ >> pids; wait\n";

}  // namespace test
