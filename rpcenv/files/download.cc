#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <rpcenv/file_server.h>
#include <rpcenv/message_builder.h>

#include "rpcenv/calls/internal.capnp.h"
#include "rpcenv/calls/verifier_requests.h"
#include "rpcenv/streams/asker_end.h"
#include "serialization/base/text.h"
#include "transport/flow/stream_table.h"

namespace rpcenv {
namespace detail {

/// Reads one served file from a stream of its pieces. For one thread at a time, except `cancel`.
class Download {
 public:
  using Piece = wire::ReadFile::Reply;

  Download(Caller& caller, std::string_view uri, const AskOptions& options)
      : idle_timeout(options.timeout().value_or(*caller.conf().ask_timeout)), uri_(uri) {
    const std::size_t slash = uri.find('/', std::string_view("spark://").size());
    const auto path = slash == std::string_view::npos ? std::nullopt : percent_decode(uri.substr(slash + 1));
    if (!path || path->empty()) {
      throw RpcError(
          ErrorCode::invalid_argument,
          fmt::format("{} is not of the form spark://HOST:PORT/PATH, with PATH percent-encoded", quote(uri)));
    }
    auto reader =
        std::make_shared<RefState>(caller.share(), file_reader_name, PeerId{}, RpcAddress::parse(uri.substr(0, slash)));
    auto message = make_message<wire::ReadFile>(
        [&](auto read) { read.setPath(kj::arrayPtr(path->data(), path->size()).asBytes()); });
    stream = AskerEnd::open({Request::Kind::stream, std::move(reader), std::move(message).body(), type_id<Piece>(),
                             options, Request::Timeout::nothing},
                            type_id<Piece>());
  }
  Download(const Download&) = delete;
  Download& operator=(const Download&) = delete;
  ~Download() { cancel(); }

  bool needs_piece() const { return !failure_ && unread_.empty() && !is_complete_; }

  /// Once the stream has an item, unless none is needed.
  std::size_t read(std::span<std::byte> buffer) {
    try {
      if (needs_piece()) take_piece();
    } catch (const RpcError& error) {
      failure_ = describe(error);
      cancel();
    }
    if (failure_) throw RpcError(*failure_);
    const std::size_t bytes = std::min(buffer.size(), unread_.size());
    std::copy_n(unread_.begin(), bytes, buffer.begin());
    unread_ = unread_.subspan(bytes);
    return bytes;
  }

  /// After the last piece the reply is on its way, and interceptors should see that.
  void cancel() const {
    if (!is_complete_) stream->abort({ErrorCode::cancelled, "its channel was closed", Ran::maybe});
  }

  RpcError describe(const RpcError& cause) const {
    const std::string_view reason = cause.code() == ErrorCode::not_found ? "no such file is served" : cause.reason();
    return RpcError(cause.code(), std::string(reason), cause.ran()).within("cannot read " + quote(uri_));
  }

  const Duration idle_timeout;
  std::shared_ptr<AskerEnd> stream;
  Message<Piece> first;  ///< It has the file's size, stamp and mode.

 private:
  void take_piece() {
    current_ = Message<Piece>(stream->take());
    if (!first) first = current_;
    const auto data = current_ ? current_->getData() : capnp::Data::Reader();
    if (!current_ || current_->getStamp() != first->getStamp() || data.size() > first->getSize() - taken_ ||
        (data.size() == 0 && first->getSize() > 0))
      throw RpcError(ErrorCode::io_error, "the file changed while it was read", Ran::yes);
    unread_ = std::as_bytes(std::span(data.begin(), data.size()));
    taken_ += data.size();
    is_complete_ = taken_ == first->getSize();
  }

  const std::string uri_;
  Message<Piece> current_;
  ByteView unread_;
  std::uint64_t taken_ = 0;
  std::atomic<bool> is_complete_ = false;
  std::optional<RpcError> failure_;
};

namespace {

// Waits for the next piece. It times the download out if no byte of any file comes from that env meanwhile.
class PieceWait final : public StreamWait {
 public:
  PieceWait(std::shared_ptr<Download> file, std::span<std::byte> space)
      : StreamWait(file->stream, For::item), download(std::move(file)), buffer(space) {}

  const std::shared_ptr<Download> download;
  const std::span<std::byte> buffer;

 private:
  TimePoint prepare() override { return after(started(), download->idle_timeout); }
  void begin(Flush flush) override { download->needs_piece() ? StreamWait::begin(flush) : void(complete()); }
  std::exception_ptr explain(const RpcError& why) override { return std::make_exception_ptr(download->describe(why)); }

  void on_abort(Abort cause) override {
    if (cause != Abort::timeout) return StreamWait::on_abort(cause);
    const auto link = caller().peers().link_of(*route_);
    const TimePoint deadline = link ? after(link->streams().download_progress, download->idle_timeout) : TimePoint();
    deadline > caller().now() ? caller().set_deadline(*this, deadline) : download->stream->time_out();
  }
};

}  // namespace

Async<FileChannel> make_download(Caller& caller, std::string_view uri, const AskOptions& options) {
  return {std::make_shared<PieceWait>(std::make_shared<Download>(caller, uri, options), std::span<std::byte>()),
          [](Operation& done) {
            const auto& download = static_cast<PieceWait&>(done).download;
            download->read({});
            return FileChannel(download);
          }};
}

}  // namespace detail

FileChannel::FileChannel(FileChannel&& other) noexcept = default;

FileChannel& FileChannel::operator=(FileChannel&& other) noexcept {
  const FileChannel replaced(std::exchange(download_, std::exchange(other.download_, nullptr)));
  return *this;
}

FileChannel::~FileChannel() {
  if (download_) download_->cancel();
}

std::uint64_t FileChannel::size() const noexcept { return download_ ? download_->first->getSize() : 0; }

bool FileChannel::is_executable() const noexcept { return download_ && download_->first->getExecutable(); }

std::size_t FileChannel::read(std::span<std::byte> buffer) {
  const auto wait = make_read(download_, buffer);
  wait.operation->caller().state().check_not_inherited();
  return download_->needs_piece() && !download_->stream->reader.is_ready() ? wait.wait() : download_->read(buffer);
}

detail::Async<std::size_t> FileChannel::make_read(std::shared_ptr<detail::Download> download,
                                                  std::span<std::byte> buffer) {
  if (!download) throw RpcError(ErrorCode::invalid_argument, "an empty FileChannel cannot be read");
  return {std::make_shared<detail::PieceWait>(std::move(download), buffer), [](detail::Operation& done) {
            const auto& wait = static_cast<detail::PieceWait&>(done);
            return wait.download->read(wait.buffer);
          }};
}

}  // namespace rpcenv
