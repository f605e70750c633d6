#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "os/system.h"

namespace program {

/// Output that waits its turn, in one file that has no name. Any thread may call it. Throws `std::system_error`.
class Spool {
 public:
  struct Extent {
    std::uint64_t offset;
    std::size_t size;
  };

  Spool();

  Extent store(std::string_view bytes);
  std::string load(const Extent& extent) const;
  /// Gives its space on the disk back.
  void drop(const Extent& extent);

 private:
  Descriptor file_;
  std::mutex mutex_;
  std::uint64_t end_ = 0;
  std::size_t extents_ = 0;
};

}  // namespace program
