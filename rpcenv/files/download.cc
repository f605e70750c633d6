#include "rpcenv/files/download.h"

#include <algorithm>

#include <rpcenv/file_server.h>
#include <rpcenv/message_builder.h>

#include "rpcenv/calls/caller.h"
#include "rpcenv/files/file_reader.h"
#include "rpcenv/verifier/internal.capnp.h"

namespace rpcenv {
namespace detail {
namespace {

constexpr std::size_t least_ahead = 4;
constexpr std::size_t most_ahead = 64;
constexpr std::chrono::milliseconds pause_when_overloaded(10);

}  // namespace

Download::Download(std::shared_ptr<Caller> caller, std::string_view uri, const AskOptions& options)
    : caller_(std::move(caller)), uri_(uri), options_(options) {
  const std::size_t slash = uri.find('/', std::string_view("spark://").size());
  const auto path = slash == std::string_view::npos ? std::nullopt : percent_decode(uri.substr(slash + 1));
  if (!path || path->empty()) {
    throw RpcError(ErrorCode::invalid_argument,
                   fmt::format("{} is not of the form spark://HOST:PORT/PATH, with PATH percent-encoded", quote(uri)));
  }
  path_ = *path;
  route_ = std::make_shared<Route>(std::string(file_reader_name), PeerId{}, RpcAddress::parse(uri.substr(0, slash)));
  ahead_.push_back(ask_for(0));
  asked_until_ = file_piece_size;
  take_next_piece();
}

Download::~Download() {
  for (const Piece& piece : ahead_) caller_->cancel(piece.call);
}

std::size_t Download::read(std::span<std::byte> buffer) {
  caller_->state().check_not_inherited();
  if (failure_) throw RpcError(*failure_);
  if (unread_.empty() && !ahead_.empty()) take_next_piece();
  const std::size_t bytes = std::min(buffer.size(), unread_.size());
  std::copy_n(unread_.begin(), bytes, buffer.begin());
  unread_ = unread_.subspan(bytes);
  return bytes;
}

Download::Piece Download::ask_for(std::uint64_t offset) {
  auto request = make_message<wire::ReadFile>([&](wire::ReadFile::Builder read) {
    read.setPath(kj::arrayPtr(path_.data(), path_.size()).asBytes());
    read.setOffset(offset);
    read.setLength(file_piece_size);
  });
  auto waiter = std::make_shared<Waiter>(caller_->runtime());
  const CallId call = caller_->start(
      {CallKind::ask, route_, std::move(request).body(), type_id<wire::ReadFile::Reply>(), options_, false},
      waiter->completion(), Flush::now);
  return {offset, call, std::move(waiter), caller_->now(), reader_at_};
}

// The pieces of all downloads from one env share a queue there, so the bytes of any of them are progress.
void Download::wait_while_bytes_come(const Piece& piece) {
  const Duration timeout = options_.timeout().value_or(*caller_->conf().ask_timeout);
  for (TimePoint progress = caller_->now();;) {
    const TimePoint give_up = after(progress, timeout);
    if (piece.waiter->wait_until(std::min(give_up, after(caller_->now(), timeout / 8)))) return;
    const TimePoint last = caller_->peers().last_reply_bytes(*route_, type_id<wire::ReadFile::Reply>());
    if (last <= progress && caller_->now() >= give_up) return caller_->time_out(piece.call);
    progress = std::max(progress, last);
  }
}

BodyPtr Download::await(Piece piece) {
  const TimePoint give_up = after(caller_->now(), options_.timeout().value_or(*caller_->conf().ask_timeout));
  for (;; piece = ask_for(piece.offset)) {
    wait_while_bytes_come(piece);
    auto [error, reply] = piece.waiter->wait(caller_->conf().poll_time);
    if (!error) return reply;
    // Release 0.1.0 drops replies when many downloads run at once, and a read does no harm twice.
    if (RpcError::from(error).code() != ErrorCode::overloaded || caller_->now() >= give_up)
      std::rethrow_exception(error);
    Waiter(caller_->runtime()).wait_until(caller_->now() + pause_when_overloaded);
  }
}

// Twice what the link holds, which is what the reader takes in the time that the quickest piece took. So a long link
// gets twice as many each round trip, and a slow link or reader no more.
std::size_t Download::pieces_to_keep_ahead(const Piece& taken) {
  const Duration took = std::max(caller_->now() - taken.asked_at, Duration(1));
  quickest_piece_ = std::min(quickest_piece_, took);
  const auto pieces_meanwhile = static_cast<Duration::rep>((taken.offset - taken.reader_at) / file_piece_size);
  return std::clamp(static_cast<std::size_t>(2 * pieces_meanwhile * quickest_piece_ / took), least_ahead, most_ahead);
}

void Download::take_next_piece() try {
  caller_->check_may_block(CallKind::ask, *route_);
  const Piece next = ahead_.front();
  ahead_.pop_front();
  const Message<wire::ReadFile::Reply> piece(await(next));
  if (next.offset == 0) {
    size_ = piece->getSize();
    stamp_ = piece->getStamp();
    is_executable_ = piece->getExecutable();
  }
  const auto data = piece->getData();
  if (piece->getStamp() != stamp_ || data.size() != std::min<std::uint64_t>(file_piece_size, size_ - next.offset)) {
    throw RpcError(ErrorCode::io_error, "the file changed while it was read", Ran::yes);
  }
  current_ = piece;
  unread_ = std::as_bytes(std::span(data.begin(), data.size()));
  reader_at_ = next.offset;
  for (const std::size_t most = pieces_to_keep_ahead(next); ahead_.size() < most && asked_until_ < size_;
       asked_until_ += file_piece_size)
    ahead_.push_back(ask_for(asked_until_));
} catch (...) {
  const RpcError error = RpcError::from(std::current_exception());
  const std::string reason =
      error.code() == ErrorCode::not_found ? "no such file is served" : std::string(error.reason());
  failure_ = RpcError(error.code(), reason, error.ran()).within("cannot read " + quote(uri_));
  throw RpcError(*failure_);
}

}  // namespace detail

FileChannel::FileChannel(std::unique_ptr<detail::Download> download) noexcept : download_(std::move(download)) {}
FileChannel::FileChannel(FileChannel&& other) noexcept = default;
FileChannel& FileChannel::operator=(FileChannel&& other) noexcept = default;
FileChannel::~FileChannel() = default;

std::uint64_t FileChannel::size() const noexcept { return download_->size(); }

bool FileChannel::is_executable() const noexcept { return download_->is_executable(); }

std::size_t FileChannel::read(std::span<std::byte> buffer) { return download_->read(buffer); }

}  // namespace rpcenv
