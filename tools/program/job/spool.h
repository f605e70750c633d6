#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "os/system.h"

namespace program {

/// Output that waits its turn, in one file that has no name. Its gaps are used again, and take no room on the disk.
/// Any thread may call it. Throws `std::system_error`.
class Spool {
 public:
  struct Extent {
    std::uint64_t offset;
    std::size_t size;

    std::uint64_t end() const { return offset + size; }
  };

  Spool();

  Extent store(std::string_view bytes);
  std::string load(const Extent& extent) const;
  void drop(const Extent& extent);

 private:
  Extent allocate(std::size_t size);
  void add_gap(const Extent& gap);
  Extent take_gap(std::uint64_t offset);

  Descriptor file_;
  std::mutex mutex_;
  // Each gap is in both. No two touch, and the last is unbounded.
  std::map<std::uint64_t, std::size_t> gaps_by_offset_;
  std::set<std::pair<std::size_t, std::uint64_t>> gaps_by_size_;
};

}  // namespace program
