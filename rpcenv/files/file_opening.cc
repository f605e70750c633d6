#include "rpcenv/files/file_opening.h"

#include <rpcenv/message_builder.h>

#include "rpcenv/files/file_reader.h"
#include "rpcenv/verifier/internal.capnp.h"
#include "transport/streams/stream.h"

namespace rpcenv::detail {
namespace {

constexpr std::uint64_t pieces_ahead = 4;
constexpr std::chrono::milliseconds pause_when_overloaded(10);

}  // namespace

void FileOpening::begin() {
  step(request(), [this](const std::exception_ptr& error, BodyPtr reply) {
    // The other causes of `refused` leave no connection.
    const bool has_no_streams =
        error && RpcError::from(error).code() == ErrorCode::refused && caller().peers().peer_of(*request().route);
    if (!has_no_streams) return finish(error, std::move(reply));
    std::unique_lock lock(pieces_mutex_);
    total_ = 1;
    lock.unlock();
    ask_ahead();
  });
}

// While the reader is behind there is no step whose failure would end it.
void FileOpening::give_up(CallId ticket, GiveUp cause) {
  Sequence::give_up(ticket, cause);
  finish(failure_of(CallKind::stream, *request().route, given_up(cause, Ran::maybe)));
}

void FileOpening::on_piece_taken() {
  std::unique_lock lock(pieces_mutex_);
  ++taken_;
  lock.unlock();
  ask_ahead();
}

void FileOpening::ask_ahead() {
  std::unique_lock lock(pieces_mutex_);
  const std::uint64_t end = std::max(asked_, std::min(total_, taken_ + pieces_ahead));
  const std::uint64_t first = std::exchange(asked_, end);
  lock.unlock();
  for (std::uint64_t piece = first; piece < end; ++piece) ask_for(piece);
}

void FileOpening::ask_for(std::uint64_t piece) {
  CallRequest ask = request();
  ask.kind = CallKind::ask;
  ask.opens = nullptr;
  ask.body = make_message<wire::ReadFile>([&](wire::ReadFile::Builder read) {
               read.setPath(Message<wire::ReadFile>(request().body)->getPath());
               read.setOffset(piece * file_piece_size);
               read.setLength(file_piece_size);
             }).body();
  step(std::move(ask), [this, piece](const std::exception_ptr& error, BodyPtr reply) {
    if (!error) return on_piece(piece, std::move(reply));
    if (RpcError::from(error).code() != ErrorCode::overloaded) return finish(error);
    // Release 0.1.0 drops replies when many downloads run at once, and a read does no harm twice.
    step(timer_request(CallKind::sleep, pause_when_overloaded),
         [this, piece](const std::exception_ptr& cut_short, const BodyPtr& /*none*/) {
           cut_short ? finish(cut_short) : ask_for(piece);
         });
  });
}

void FileOpening::on_piece(std::uint64_t piece, BodyPtr reply) {
  reply->check();
  const std::uint64_t size = Message<wire::ReadFile::Reply>(reply)->getSize();
  std::unique_lock lock(pieces_mutex_);
  if (piece == 0 && size > 0) total_ = (size - 1) / file_piece_size + 1;
  early_.emplace(piece, std::move(reply));
  while (auto next = early_.extract(passed_on_)) {
    stream_->reader.push({&next.mapped(), 1});
    ++passed_on_;
  }
  const bool is_last = passed_on_ == total_;
  lock.unlock();
  is_last ? finish(nullptr, make_message<wire::ReadFile::Reply>().body()) : ask_ahead();
}

}  // namespace rpcenv::detail
