#include "rpcenv/files/download.h"

#include <algorithm>
#include <atomic>

#include <rpcenv/message_builder.h>

#include "rpcenv/calls/internal.capnp.h"
#include "rpcenv/calls/reserved_names.h"
#include "serialization/base/text.h"

namespace rpcenv::detail {
namespace {

using Piece = wire::ReadFile::Reply;

// A wait that is over at once.
struct NoWait final : Procedure {
  void start(Caller& caller, CallRequest /*request*/, CallId ticket) override { caller.on_admitted(ticket); }
  void give_up(CallId /*ticket*/, GiveUp /*cause*/) override {}
};

RpcError changed() { return {ErrorCode::io_error, "the file changed while it was read", Ran::yes}; }

}  // namespace

// The pieces of all downloads from one env share a connection, so the bytes of any of them are progress.
class Download::StallTimer : public std::enable_shared_from_this<StallTimer> {
 public:
  explicit StallTimer(const Download& download)
      : caller_(download.caller_),
        route_(download.route_),
        stream_(download.stream_),
        timeout_(download.options_.timeout().value_or(*caller_->conf().ask_timeout)),
        progress_(caller_->now()) {}

  void set() {
    if (timeout_ == Duration::max()) return;
    const Duration until_look = std::min(timeout_ / 8, after(progress_, timeout_) - caller_->now());
    timer_ = caller_->start_timer(until_look, [self = shared_from_this()] { self->look(); });
    if (has_stopped_) stop();
  }

  void stop() {
    has_stopped_ = true;
    caller_->cancel(timer_);
  }

 private:
  void look() {
    if (has_stopped_ || stream_->reader.is_ready()) return;
    if (const auto link = caller_->peers().link_of(*route_))
      progress_ = std::max(progress_, link->streams().download_progress.load());
    caller_->now() >= after(progress_, timeout_) ? stream_->time_out() : set();
  }

  const std::shared_ptr<Caller> caller_;
  const RoutePtr route_;
  const std::shared_ptr<AskerEnd> stream_;
  const Duration timeout_;
  TimePoint progress_;
  std::atomic<CallId> timer_ = 0;
  std::atomic<bool> has_stopped_ = false;
};

Download::Download(std::shared_ptr<Caller> caller, std::string_view uri, AskOptions options)
    : caller_(std::move(caller)), uri_(uri), options_(std::move(options)) {
  const std::size_t slash = uri.find('/', std::string_view("spark://").size());
  const auto path = slash == std::string_view::npos ? std::nullopt : percent_decode(uri.substr(slash + 1));
  if (!path || path->empty()) {
    throw RpcError(ErrorCode::invalid_argument,
                   fmt::format("{} is not of the form spark://HOST:PORT/PATH, with PATH percent-encoded", quote(uri)));
  }
  path_ = *path;
  route_ = std::make_shared<Route>(std::string(file_reader_name), PeerId{}, RpcAddress::parse(uri.substr(0, slash)));
  stream_ = std::make_shared<AskerEnd>(caller_, route_, type_id<Piece>());
  stream_->is_download = true;
}

Download::~Download() { cancel(); }

// After the last piece the reply is on its way, and interceptors are to see that.
void Download::cancel() {
  if (!is_complete_) stream_->abort({ErrorCode::cancelled, "its channel was closed", Ran::maybe});
}

CallRequest Download::prepare_wait() {
  if (!std::exchange(is_open_, true)) {
    auto request = make_message<wire::ReadFile>(
        [&](wire::ReadFile::Builder read) { read.setPath(kj::arrayPtr(path_.data(), path_.size()).asBytes()); });
    stream_->open({CallKind::stream, route_, std::move(request).body(), type_id<Piece>(), options_, false});
  }
  if (!needs_piece() || stream_->reader.is_ready()) return wait_request(std::make_shared<NoWait>());
  timer_ = std::make_shared<StallTimer>(*this);
  timer_->set();
  return stream_->wait_for_item();
}

void Download::start_wait(CompletionPtr completion) {
  caller_->start(caller_->state().is_inherited() ? CallRequest{} : prepare_wait(), std::move(completion));
}

std::size_t Download::read(std::span<std::byte> buffer) {
  caller_->state().check_not_inherited();
  std::exception_ptr error;
  try {
    if (needs_piece() && !stream_->reader.is_ready()) stream_->await(prepare_wait());
  } catch (...) {
    error = std::current_exception();
  }
  return read_now(buffer, error);
}

std::size_t Download::read_now(std::span<std::byte> buffer, const std::exception_ptr& error) {
  if (timer_) std::exchange(timer_, nullptr)->stop();
  if (error) throw describe(error);
  try {
    if (needs_piece()) take_piece();
  } catch (...) {
    failure_ = describe(std::current_exception());
    cancel();
  }
  if (failure_) throw RpcError(*failure_);
  const std::size_t bytes = std::min(buffer.size(), unread_.size());
  std::copy_n(unread_.begin(), bytes, buffer.begin());
  unread_ = unread_.subspan(bytes);
  return bytes;
}

void Download::take_piece() {
  const Message<Piece> piece(stream_->take());
  if (!piece) throw changed();
  if (!current_) {
    size_ = piece->getSize();
    stamp_ = piece->getStamp();
    is_executable_ = piece->getExecutable();
  }
  const auto data = piece->getData();
  if (piece->getStamp() != stamp_ || data.size() > size_ - taken_ || (data.size() == 0 && size_ > 0)) throw changed();
  current_ = piece;
  unread_ = std::as_bytes(std::span(data.begin(), data.size()));
  taken_ += data.size();
  is_complete_ = taken_ == size_;
}

RpcError Download::describe(const std::exception_ptr& error) const {
  const RpcError cause = RpcError::from(error);
  const std::string_view reason = cause.code() == ErrorCode::not_found ? "no such file is served" : cause.reason();
  return RpcError(cause.code(), std::string(reason), cause.ran()).within("cannot read " + quote(uri_));
}

}  // namespace rpcenv::detail
