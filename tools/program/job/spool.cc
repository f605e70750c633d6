#include "job/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace program {
namespace {

// Room goes back to the disk in whole blocks of this size, but for the start of the file, which is soon used again.
constexpr std::uint64_t block_size = std::uint64_t{64} << 10U;
constexpr std::uint64_t kept_size = std::uint64_t{1} << 20U;

std::uint64_t round_down(std::uint64_t offset) { return offset - offset % block_size; }
std::uint64_t round_up(std::uint64_t offset) { return round_down(offset + block_size - 1); }

std::string action() { return "keep the tasks' output in " + temporary_folder().native() + " (TMPDIR)"; }

}  // namespace

Spool::Spool() {
  std::string path = temporary_folder() / "rpcenv-output-XXXXXX";
  file_ = Descriptor(checked(::mkostemp(path.data(), O_CLOEXEC), action()));
  ::unlink(path.c_str());
  add_gap({0, std::size_t{1} << 62U});
}

Spool::Extent Spool::store(std::string_view bytes) {
  const Extent extent = allocate(bytes.size());
  while (!bytes.empty()) {
    const ssize_t written =
        ::pwrite(file_, bytes.data(), bytes.size(), static_cast<off_t>(extent.end() - bytes.size()));
    if (written < 0) throw_errno(action());
    bytes.remove_prefix(written);
  }
  return extent;
}

std::string Spool::load(const Extent& extent) const {
  std::string bytes(extent.size, '\0');
  if (::pread(file_, bytes.data(), bytes.size(), static_cast<off_t>(extent.offset)) != std::ssize(bytes))
    throw_errno(action());
  return bytes;
}

void Spool::drop(const Extent& extent) {
  const std::lock_guard lock(mutex_);
  Extent gap = extent;
  if (gaps_by_offset_.contains(extent.end())) gap.size += take_gap(extent.end()).size;
  if (const auto next = gaps_by_offset_.upper_bound(extent.offset); next != gaps_by_offset_.begin()) {
    const auto [offset, size] = *std::prev(next);
    if (offset + size == extent.offset) gap = {offset, take_gap(offset).size + gap.size};
  }
  add_gap(gap);
  // The blocks that it was the last to use.
  const std::uint64_t from = std::max({round_down(extent.offset), round_up(gap.offset), kept_size});
  const std::uint64_t to = std::min(round_up(extent.end()), round_down(gap.end()));
  if (from < to) {
    ::fallocate(file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(from),
                static_cast<off_t>(to - from));
  }
}

// From the smallest gap that holds it.
Spool::Extent Spool::allocate(std::size_t size) {
  const std::lock_guard lock(mutex_);
  const Extent gap = take_gap(gaps_by_size_.lower_bound({size, 0})->second);
  if (gap.size > size) add_gap({gap.offset + size, gap.size - size});
  return {gap.offset, size};
}

void Spool::add_gap(const Extent& gap) {
  gaps_by_offset_.emplace(gap.offset, gap.size);
  gaps_by_size_.emplace(gap.size, gap.offset);
}

Spool::Extent Spool::take_gap(std::uint64_t offset) {
  const std::size_t size = gaps_by_offset_.extract(offset).mapped();
  gaps_by_size_.erase({size, offset});
  return {offset, size};
}

}  // namespace program
