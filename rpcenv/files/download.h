#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include <rpcenv/ask_options.h>

#include "rpcenv/streams/asker_end.h"

namespace rpcenv::detail {

/// Reads one served file from a stream of its pieces, and times that out when no byte comes. For one thread at a time,
/// except `cancel`.
class Download {
 public:
  /// Throws `invalid_argument` for a malformed `uri`.
  Download(std::shared_ptr<Caller> caller, std::string_view uri, AskOptions options);
  Download(const Download&) = delete;
  Download& operator=(const Download&) = delete;
  ~Download();

  /// These are known after the first read.
  std::uint64_t size() const { return size_; }
  bool is_executable() const { return is_executable_; }

  std::size_t read(std::span<std::byte> buffer);
  /// The two halves of that for a completion token. `error` is the wait's.
  void start_wait(CompletionPtr completion);
  std::size_t read_now(std::span<std::byte> buffer, const std::exception_ptr& error);
  void cancel();

 private:
  class StallTimer;

  bool needs_piece() const { return !failure_ && unread_.empty() && !is_complete_; }
  CallRequest prepare_wait();
  void take_piece();
  RpcError describe(const std::exception_ptr& error) const;

  const std::shared_ptr<Caller> caller_;
  const std::string uri_;
  const AskOptions options_;
  std::string path_;
  RoutePtr route_;
  std::shared_ptr<AskerEnd> stream_;
  bool is_open_ = false;
  std::shared_ptr<StallTimer> timer_;  // During a wait.

  std::uint64_t size_ = 0;
  std::uint64_t stamp_ = 0;
  bool is_executable_ = false;
  std::uint64_t taken_ = 0;
  std::atomic<bool> is_complete_ = false;
  AnyMessage current_;
  ByteView unread_;
  std::optional<RpcError> failure_;
};

}  // namespace rpcenv::detail
