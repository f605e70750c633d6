#include "os/whole_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include <rpcenv/rpc_conf.h>

namespace program {

namespace fs = std::filesystem;

WholeFile::WholeFile(const std::string& path, mode_t mode) : name_(path) {
  const fs::file_status status = fs::status(path);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    file_ = Descriptor(checked(::open(path.c_str(), O_WRONLY | O_CLOEXEC), "write " + name_));
    return;
  }
  target_ = fs::weakly_canonical(path);
  // Random, since processes in different containers can have one pid and share a folder.
  draft_ = fs::path(target_).replace_filename(".rpcenv-draft-" + rpcenv::make_secret().substr(0, 16));
  if (fs::exists(status)) mode = static_cast<mode_t>(status.permissions());

  file_ = Descriptor(checked(::open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode), "write " + name_));
}

WholeFile::~WholeFile() {
  if (!draft_.empty()) ::unlink(draft_.c_str());
}

void WholeFile::commit() {
  checked(::close(file_.release()), "write " + name_);
  if (!draft_.empty()) checked(::rename(draft_.c_str(), target_.c_str()), "write " + name_);
  draft_.clear();
}

// A link, unlike a rename, replaces nothing, also on NFS.
void WholeFile::commit_unless_there() {
  checked(::fsync(file_), "write " + name_);
  if (::link(draft_.c_str(), target_.c_str()) != 0 && errno != EEXIST) throw_errno("write " + name_);
}

}  // namespace program
