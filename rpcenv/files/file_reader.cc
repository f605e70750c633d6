#include "rpcenv/files/file_reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>

#include <boost/asio/use_awaitable.hpp>
#include <boost/container_hash/hash.hpp>
#include <kj/io.h>

#include <rpcenv/rpc_endpoint.h>

#include "rpcenv/calls/internal.capnp.h"
#include "rpcenv/endpoints/incoming_call.h"
#include "rpcenv/files/served_files.h"
#include "rpcenv/streams/handler_end.h"
#include "serialization/base/text.h"

namespace rpcenv::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t reader_threads = 2;
constexpr std::size_t streamed_piece_size = std::size_t{256} << 10U;

// No error names a local path, or tells a file outside a served directory from a missing one.
RpcError missing() { return {ErrorCode::not_found, "no such file is served", Ran::yes}; }

RpcError system_failure(int number) {
  if (number == ENOENT || number == ENOTDIR || number == ELOOP) return missing();
  return {ErrorCode::io_error, fmt::format("its env cannot read the file: {}", system_reason(number)), Ran::yes};
}

kj::AutoCloseFd open_at(int directory, const fs::path& name, int flags) {
  const int descriptor = ::openat(directory, name.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
  if (descriptor < 0) throw system_failure(errno);
  return kj::AutoCloseFd(descriptor);
}

// Links are resolved and the result is checked. It is then opened step by step, in case one appears meanwhile.
kj::AutoCloseFd open_file(const ServedFiles::Location& location) {
  std::error_code error;
  const fs::path root = fs::canonical(location.root, error);
  if (error) throw system_failure(error.value());
  const fs::path file = location.below.empty() ? root : fs::canonical(root / location.below.relative_path(), error);
  const fs::path start = location.below.empty() ? root.parent_path() : root;
  const fs::path steps = file.lexically_relative(start);
  if (error || steps.empty() || *steps.begin() == ".." || !fs::is_regular_file(file, error)) throw missing();

  kj::AutoCloseFd directory = open_at(AT_FDCWD, start, O_PATH | O_DIRECTORY);
  for (const fs::path& step : steps.parent_path()) directory = open_at(directory, step, O_PATH | O_DIRECTORY);
  return open_at(directory, steps.filename(), O_RDONLY);
}

struct stat status_of(int file) {
  struct stat status {};
  if (::fstat(file, &status) != 0) throw system_failure(errno);
  if (!S_ISREG(status.st_mode)) throw missing();
  return status;
}

std::uint64_t stamp_of(const struct stat& file) {
  return boost::hash_value(std::tie(file.st_dev, file.st_ino, file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec));
}

// Returns false if the file ends first.
bool read_fully(int file, std::uint64_t offset, std::span<std::byte> space) {
  while (!space.empty()) {
    const ssize_t bytes = ::pread(file, space.data(), space.size(), static_cast<off_t>(offset));
    if (bytes == 0) return false;
    if (bytes < 0 && errno == EINTR) continue;
    if (bytes < 0) throw system_failure(errno);
    offset += bytes;
    space = space.subspan(bytes);
  }
  return true;
}

Message<wire::ReadFile::Reply> read_piece(const ServedFiles& files, wire::ReadFile::Reader request, std::uint64_t from,
                                          std::size_t most) {
  const auto bytes = request.getPath().asChars();
  const std::string_view path(bytes.begin(), bytes.size());
  const bool is_path = path.size() < PATH_MAX && path.find('\0') == std::string_view::npos;
  const auto location = is_path ? files.find(path) : std::nullopt;
  if (!location) throw missing();
  const kj::AutoCloseFd file = open_file(*location);
  const struct stat before = status_of(file);

  const auto size = static_cast<std::uint64_t>(before.st_size);
  const std::uint64_t offset = std::min(from, size);
  const std::size_t length = std::min<std::uint64_t>(most, size - offset);
  // NOLINTNEXTLINE(*-avoid-c-arrays): a vector would zero it first
  const std::shared_ptr<std::byte[]> data = std::make_unique_for_overwrite<std::byte[]>(length + 1);
  // Files under /proc say that they are empty, and are not.
  const bool is_whole = read_fully(file, offset, {data.get(), length}) &&
                        (offset + length < size || !read_fully(file, size, {data.get() + length, 1}));
  if (!is_whole || stamp_of(status_of(file)) != stamp_of(before)) {
    throw RpcError(ErrorCode::io_error, "the file changed while it was read", Ran::yes);
  }

  MessageBuilder<wire::ReadFile::Reply> reply;
  reply->adoptData(reply.borrow({data.get(), length}, data));
  reply->setSize(size);
  reply->setStamp(stamp_of(before));
  reply->setExecutable((before.st_mode & S_IXUSR) != 0);
  return reply.finish();
}

// Each piece is read only once the stream has room for it. The first fits the window that a stream starts with.
Coroutine stream_pieces(const ServedFiles& files, Message<wire::ReadFile> request,
                        RpcStreamContext<wire::ReadFile> call) {
  using boost::asio::use_awaitable_t;
  constexpr std::size_t fields_size = 64;
  StreamEnd& stream = *IncomingCall::of(call).stream();
  const auto write = [&stream](BodyPtr item, std::size_t size) {
    use_awaitable_t<> token;
    return initiate<void, use_awaitable_t<>>(
        token, [wait = Async<void>{stream.wait_to_write(std::move(item), size)}] { return wait; });
  };
  try {
    for (std::uint64_t offset = 0, length = stream_window / 2; length > 0;) {
      co_await write(nullptr, length + fields_size);
      const auto piece = read_piece(files, *request, offset, length);
      co_await write(piece.body(), piece.size());
      offset += piece->getData().size();
      length = std::min<std::uint64_t>(streamed_piece_size, piece->getSize() - offset);
    }
    call.reply();
  } catch (const RpcError& error) {
    IncomingCall::of(call).fail(error);
  }
}

}  // namespace

std::shared_ptr<RpcEndpoint> make_file_reader(RpcEnv& env, const ServedFiles& files) {
  auto reader = std::make_shared<IsolatedRpcEndpoint>(env, reader_threads);

  reader->receive_stream<wire::ReadFile>(
      [&files](const auto& request, const auto& call) { return stream_pieces(files, request, call); });
  return reader;
}

}  // namespace rpcenv::detail
