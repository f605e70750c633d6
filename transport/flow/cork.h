#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "dispatcher/runtime/clock.h"

namespace rpcenv {

/// Holds back the small writes of a burst of one-way messages, so that they leave in large batches. A write costs as
/// much as fifty such messages. Any other frame takes the held bytes with it at once. For one thread at a time.
class Cork {
 public:
  static constexpr std::size_t full_batch = std::size_t{64} << 10U;
  /// A burst is this many messages with no read in between. It goes on while this many come in each `shortest` time.
  static constexpr std::size_t burst = 16;
  /// Each hold of one burst lasts twice as long as the one before, so a short burst is hardly delayed.
  static constexpr Duration shortest = std::chrono::microseconds(30);
  static constexpr Duration longest = 16 * shortest;

  /// A one-way message has been queued, with `bytes` of it in the next batch.
  void count(std::size_t bytes) {
    ++messages_;
    bytes_ += bytes;
  }
  void on_batch_taken() { bytes_ = 0; }

  /// How many bytes of the next batch are no reason to write it.
  std::size_t held_bytes() const { return is_holding_ && !is_full() ? bytes_ : 0; }
  bool is_full() const { return is_holding_ && bytes_ >= full_batch; }

  /// After a write or a hold. Returns how long it holds from now on, which may be zero. `has_read` says that the peer
  /// has written since the last call, so the messages may be one side of a conversation.
  Duration begin_hold(bool has_read) {
    is_holding_ = messages_ >= burst * std::max<std::size_t>(length_ / shortest, 1);
    if (is_holding_ || has_read || length_ != Duration::zero()) messages_ = 0;
    return length_ = is_holding_ ? std::clamp(2 * length_, shortest, longest) : Duration::zero();
  }
  void end_hold() { is_holding_ = false; }

 private:
  bool is_holding_ = false;
  Duration length_ = {};
  std::size_t messages_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace rpcenv
