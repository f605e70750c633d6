#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "tests/support/folder.h"

namespace test {

/// A shell command that runs in `folder`, with the `rpcenv` under test on its path. Begin it with `exec` to signal the
/// program itself. It is killed with this object.
class Process {
 public:
  struct Result {
    int status;  ///< 128 and the signal if it was killed.
    std::string output;
    std::string errors;
  };

  Process(const Folder& folder, const std::string& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t id() const { return id_; }
  void signal(int number) const;
  std::string output() const { return logs_.read("output"); }
  std::string errors() const { return logs_.read("errors"); }
  bool has_ended();
  /// Throws if it does not end.
  Result wait();

 private:
  Folder logs_;
  pid_t id_ = 0;
  std::optional<int> status_;
};

inline Process::Result run(const Folder& folder, const std::string& command) { return Process(folder, command).wait(); }

/// Whether a process with this id runs. One that only waits to be reaped does not.
bool is_running(pid_t id);

}  // namespace test
