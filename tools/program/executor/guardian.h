#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

#include "os/child.h"

namespace program {

/// A small process that outlives the executor, however that dies, ends the sessions of its tasks, and removes
/// its folder. It waits for a pipe to close, and then reads the sessions from a file with a line for each slot.
class Guardian {
 public:
  /// `folder` may be empty.
  explicit Guardian(const std::filesystem::path& folder);
  Guardian(const Guardian&) = delete;
  Guardian& operator=(const Guardian&) = delete;
  /// Lets it do its work, and waits for that.
  ~Guardian() noexcept;

  /// From a task's new process, before its exec. That process holds the pipe until then, so none is ever missed.
  void enter(std::size_t slot) const;
  /// Before the session's number is given up.
  void leave(std::size_t slot) const;

 private:
  void write_line(std::size_t slot, int session) const;

  Descriptor sessions_;
  Descriptor lifeline_;
  std::optional<Child> process_;
};

}  // namespace program
