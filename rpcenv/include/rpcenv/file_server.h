#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <rpcenv/ask_options.h>
#include <rpcenv/detail/completion.h>

namespace rpcenv {

namespace detail {

class Download;

/// One download, which lasts as long as any copy of this.
struct DownloadAccess {
  DownloadAccess() = default;
  DownloadAccess(std::shared_ptr<Caller> caller, std::string_view uri, const AskOptions& options);

  /// Starts the download if need be, and completes once `read_now` need not wait.
  void start_wait(CompletionPtr completion) const;
  /// What follows that wait, with its `error`. It sets `error` if it fails.
  std::size_t read_now(std::span<std::byte> buffer, std::exception_ptr& error) const noexcept;

  std::shared_ptr<Download> download;
};

}  // namespace detail

/// The files that an env offers to its peers. Nothing is opened until a peer reads, and only regular files are served.
/// Any thread may call it. Adding throws `invalid_argument` in client mode, where there is no address for a URI.
class FileServer {
 public:
  /// Serves `file` at the returned `spark://HOST:PORT/files/NAME`, where NAME is its base name.
  /// Throws `invalid_argument` if another file has that name.
  virtual std::string add_file(const std::filesystem::path& file) = 0;
  /// The same under `/jars`.
  virtual std::string add_jar(const std::filesystem::path& file) = 0;
  /// Serves the files below `directory` below the returned `spark://HOST:PORT/BASE`. No path or symbolic link leads out
  /// of it. Throws `invalid_argument` if `base` is taken, or is or begins with `files` or `jars`.
  virtual std::string add_directory(std::string_view base, const std::filesystem::path& directory) = 0;
  /// The same, but a base that is taken keeps its directory.
  virtual std::string add_directory_if_absent(std::string_view base, const std::filesystem::path& directory) = 0;

  /// Stops serving the file with this base name, if there is one. A transfer that is under way fails.
  virtual void remove_file(std::string_view name) = 0;
  /// Stops serving what `add_jar` added, as `remove_file` does.
  virtual void remove_jar(std::string_view name) = 0;
  /// Stops serving a directory, as `remove_file` does.
  virtual void remove_directory(std::string_view base) = 0;

 protected:
  ~FileServer() = default;
};

/// Reads one served file from start to end, in bounded memory. For one thread at a time.
class FileChannel {
 public:
  /// Empty: it has the size 0, and reading it throws `invalid_argument`.
  FileChannel() = default;
  /// For the library: `RpcEnv::open_channel` makes one.
  explicit FileChannel(detail::DownloadAccess access) noexcept : access_(std::move(access)) {}
  /// Takes over the transfer, and leaves `other` empty.
  FileChannel(FileChannel&& other) noexcept;
  /// Ends its own transfer, and takes over that of `other`.
  FileChannel& operator=(FileChannel&& other) noexcept;
  /// Ends the transfer. A read that waits fails with `cancelled`.
  ~FileChannel();

  /// The whole file's, in bytes.
  std::uint64_t size() const noexcept;
  /// Whether its owner may execute it.
  bool is_executable() const noexcept;

  /// Blocks until it can fill some of `buffer`, and returns how much: 0 only at the end of the file, or for an empty
  /// buffer. If the transfer breaks or the file changes, this and every later call throws `RpcError`.
  std::size_t read(std::span<std::byte> buffer);
  /// The same, completing with `(std::exception_ptr, std::size_t)`. `buffer` must last until then, and there is one
  /// read at a time. Cancelling it loses no byte.
  template <boost::asio::completion_token_for<void(std::exception_ptr, std::size_t)> Token>
  auto read(std::span<std::byte> buffer, Token&& token) {
    return detail::initiate<void(std::exception_ptr, std::size_t), Token>(
        token, [access = access_](detail::CompletionPtr completion) { access.start_wait(std::move(completion)); },
        [access = access_, buffer](auto handler, std::exception_ptr error, const detail::BodyPtr& /*none*/) {
          const std::size_t bytes = access.read_now(buffer, error);
          std::move(handler)(std::move(error), bytes);
        });
  }

 private:
  detail::DownloadAccess access_;
};

namespace detail {

/// Completes with the error and the channel.
struct WithChannel {
  template <typename Handler>
  void operator()(Handler handler, std::exception_ptr error, const BodyPtr& /*none*/) const {
    access.read_now({}, error);
    FileChannel channel = error ? FileChannel() : FileChannel(access);
    std::move(handler)(std::move(error), std::move(channel));
  }

  DownloadAccess access;
};

}  // namespace detail
}  // namespace rpcenv
