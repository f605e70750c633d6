#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "os/system.h"

namespace program {

/// A file that has its name only once all of it is written. Until then it is a draft beside that name, which is removed
/// with this object. A device or a pipe is written in place.
class WholeFile {
 public:
  explicit WholeFile(const std::string& path, mode_t mode = 0666);
  WholeFile(const WholeFile&) = delete;
  WholeFile& operator=(const WholeFile&) = delete;
  ~WholeFile();

  /// Both are empty for a device or a pipe, and the draft is once it is committed.
  const std::string& draft() const { return draft_; }
  const std::string& target() const { return target_; }
  void write(std::string_view bytes) const { write_all(file_, bytes, name_); }
  void commit();
  /// The same, unless the file is there by now: then that one stays.
  void commit_unless_there();

 private:
  const std::string name_;
  std::string target_;
  std::string draft_;
  Descriptor file_;
};

}  // namespace program
