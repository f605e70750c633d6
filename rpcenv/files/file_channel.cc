#include <rpcenv/file_server.h>

#include "rpcenv/files/download.h"

namespace rpcenv {
namespace detail {
namespace {

Download& download_of(const DownloadAccess& access) {
  if (!access.download) throw RpcError(ErrorCode::invalid_argument, "an empty FileChannel cannot be read");
  return *access.download;
}

}  // namespace

DownloadAccess::DownloadAccess(std::shared_ptr<Caller> caller, std::string_view uri, const AskOptions& options)
    : download(std::make_shared<Download>(std::move(caller), uri, options)) {}

void DownloadAccess::start_wait(CompletionPtr completion) const {
  download_of(*this).start_wait(std::move(completion));
}

std::size_t DownloadAccess::read_now(std::span<std::byte> buffer, std::exception_ptr& error) const noexcept try {
  return download->read_now(buffer, error);
} catch (...) {
  error = std::current_exception();
  return 0;
}

}  // namespace detail

FileChannel::FileChannel(FileChannel&& other) noexcept = default;

FileChannel& FileChannel::operator=(FileChannel&& other) noexcept {
  const FileChannel replaced(std::exchange(access_, std::exchange(other.access_, {})));
  return *this;
}

FileChannel::~FileChannel() {
  if (access_.download) access_.download->cancel();
}

std::uint64_t FileChannel::size() const noexcept { return access_.download ? access_.download->size() : 0; }

bool FileChannel::is_executable() const noexcept { return access_.download && access_.download->is_executable(); }

std::size_t FileChannel::read(std::span<std::byte> buffer) { return detail::download_of(access_).read(buffer); }

}  // namespace rpcenv
