#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "rpcenv/calls/sequence.h"

namespace rpcenv::detail {

/// The ask of a download's stream. If the peer has no streams, as in release 0.1.0, this asks for the pieces one by
/// one, a few ahead of the reader, and puts them in the stream itself.
class FileOpening final : public Sequence {
 public:
  explicit FileOpening(std::shared_ptr<Stream> stream) : stream_(std::move(stream)) {}

  void on_piece_taken();
  void give_up(CallId ticket, GiveUp cause) override;

 private:
  void begin() override;
  void ask_ahead();
  void ask_for(std::uint64_t piece);
  void on_piece(std::uint64_t piece, BodyPtr reply);

  const std::shared_ptr<Stream> stream_;

  // These count pieces.
  Mutex pieces_mutex_;
  std::uint64_t total_ = 0;  // 0 unless it asks for them, and 1 until the first has told the size.
  std::uint64_t asked_ = 0;
  std::uint64_t passed_on_ = 0;
  std::uint64_t taken_ = 0;
  std::map<std::uint64_t, BodyPtr> early_;
};

}  // namespace rpcenv::detail
