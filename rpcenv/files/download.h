#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include <rpcenv/ask_options.h>
#include <rpcenv/message.h>

#include "rpcenv/calls/waiter.h"
#include "transport/peers/route.h"

namespace rpcenv::detail {

/// Fetches one served file as a series of asks, as far ahead of its reader as the link holds. For one thread at a time.
class Download {
 public:
  /// Blocks for the first piece.
  Download(std::shared_ptr<Caller> caller, std::string_view uri, const AskOptions& options);
  Download(const Download&) = delete;
  Download& operator=(const Download&) = delete;
  ~Download();

  std::uint64_t size() const { return size_; }
  bool is_executable() const { return is_executable_; }
  std::size_t read(std::span<std::byte> buffer);

 private:
  struct Piece {
    std::uint64_t offset;
    CallId call;
    std::shared_ptr<Waiter> waiter;
    TimePoint asked_at;
    std::uint64_t reader_at;  // The offset of the piece that was being read then.
  };

  Piece ask_for(std::uint64_t offset);
  void wait_while_bytes_come(const Piece& piece);
  BodyPtr await(Piece piece);
  std::size_t pieces_to_keep_ahead(const Piece& taken);
  void take_next_piece();

  const std::shared_ptr<Caller> caller_;
  const std::string uri_;
  const AskOptions options_;
  RoutePtr route_;
  std::string path_;

  std::uint64_t size_ = 0;
  std::uint64_t stamp_ = 0;
  bool is_executable_ = false;
  std::uint64_t asked_until_ = 0;
  std::uint64_t reader_at_ = 0;
  Duration quickest_piece_ = Duration::max();
  std::deque<Piece> ahead_;
  AnyMessage current_;
  ByteView unread_;
  std::optional<RpcError> failure_;
};

}  // namespace rpcenv::detail
