#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "serialization/frames/frames.h"
#include "serialization/message/body.h"

namespace rpcenv {

/// Turns one stream, however it is split, into frames and their bodies. For one thread at a time.
///
/// After `next` gives a frame, the caller names a place for its body, or none to have it skipped, and calls
/// `read_body` until that returns true.
class FrameDecoder {
 public:
  /// Consumes `input` up to the end of the next frame, or all of it if that is not reached. The frame's text is valid
  /// until `input`'s memory changes or the next call. Throws `RpcError` for bytes that cannot be a frame.
  bool next(ByteView& input, Frame& frame);
  std::optional<Frame> next(ByteView& input) {
    Frame frame;
    return next(input, frame) ? std::optional(frame) : std::nullopt;
  }

  /// `place` has the size of the last frame's body.
  void put_body_in(std::span<std::byte> place) { place_ = place.data(); }
  /// Consumes what `input` has of the body, and returns whether the body is complete.
  bool read_body(ByteView& input);

  /// Where the next bytes of the stream belong, if in a body, so that a socket can read them straight there.
  std::span<std::byte> body_space() const { return {place_, place_ == nullptr ? 0 : body_left_}; }
  void body_space_filled(std::size_t bytes);

 private:
  bool read_magic(ByteView& input);
  std::optional<ByteView> read_segment(ByteView& input);

  std::size_t magic_read_ = 0;
  std::vector<std::uint64_t> partial_;  // A frame that came in pieces, or unaligned.
  std::size_t partial_size_ = 0;
  std::byte* place_ = nullptr;
  std::size_t body_left_ = 0;
};

}  // namespace rpcenv
