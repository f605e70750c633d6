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
}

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
  /// The same, but does nothing if `base` is already served.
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
  explicit FileChannel(std::shared_ptr<detail::Download> download) noexcept : download_(std::move(download)) {}
  /// Takes over the transfer, and leaves `other` empty.
  FileChannel(FileChannel&& other) noexcept;
  /// Ends its own transfer, and takes over that of `other`.
  FileChannel& operator=(FileChannel&& other) noexcept;
  /// Ends the transfer. A read that waits fails with `cancelled`.
  ~FileChannel();

  /// The size of the whole file, in bytes.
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
    return detail::initiate<std::size_t, Token>(token,
                                                [download = download_, buffer] { return make_read(download, buffer); });
  }

 private:
  static detail::Async<std::size_t> make_read(std::shared_ptr<detail::Download> download, std::span<std::byte> buffer);

  std::shared_ptr<detail::Download> download_;
};

namespace detail {
Async<FileChannel> make_download(Caller& caller, std::string_view uri, const AskOptions& options);
}
}  // namespace rpcenv
