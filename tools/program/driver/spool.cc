#include "driver/spool.h"

#include <fcntl.h>
#include <unistd.h>

namespace program {
namespace {

constexpr std::size_t least_hole = std::size_t{64} << 10U;

std::string action() { return "keep the tasks' output in " + temporary_folder().native() + " (TMPDIR)"; }

}  // namespace

Spool::Spool() {
  std::string path = temporary_folder() / "rpcenv-output-XXXXXX";
  file_ = Descriptor(checked(::mkostemp(path.data(), O_CLOEXEC), action()));
  ::unlink(path.c_str());
}

Spool::Extent Spool::store(std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  if (extents_++ == 0) end_ = 0;
  const Extent extent{end_, bytes.size()};
  while (!bytes.empty()) {
    const ssize_t written = ::pwrite(file_, bytes.data(), bytes.size(), static_cast<off_t>(end_));
    if (written < 0) throw_errno(action());
    end_ += written;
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
  if (extent.size >= least_hole) {
    ::fallocate(file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(extent.offset),
                static_cast<off_t>(extent.size));
  }
  const std::lock_guard lock(mutex_);
  --extents_;
}

}  // namespace program
