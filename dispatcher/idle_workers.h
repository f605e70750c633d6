#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

namespace rpcenv {

/// What the idle workers of a loop are doing, and so which of them an inbox is for. It has no thread or lock, so that a
/// test can try every order of their steps. The loop changes the counts under its lock.
struct IdleWorkers {
  enum class Taker : std::uint8_t {
    this_reader,   ///< The calling thread, which is now called.
    other_reader,  ///< One that is now called, and must be interrupted.
    poller,
    sleeper,  ///< It must be woken.
    nobody,   ///< The inbox waits until a turn ends.
  };

  /// Of `queued` inboxes, how many no reader has been called for. Any worker may take one of those.
  std::size_t unclaimed(std::size_t queued) const { return queued > called ? queued - called : 0; }

  /// For the last of `queued` inboxes. A reader leaves its I/O loop for a slow one only if nobody else can take it.
  Taker choose(std::size_t queued, bool is_reader, bool is_fast) {
    const bool has_other = unclaimed(queued) <= polling + sleeping;
    if (has_other && !(is_reader && is_fast)) return unclaimed(queued) <= polling ? Taker::poller : Taker::sleeper;
    if (reading == 0) return Taker::nobody;
    --reading;
    ++called;
    return is_reader ? Taker::this_reader : Taker::other_reader;
  }

  auto operator<=>(const IdleWorkers&) const = default;  // NOLINT(modernize-use-nullptr): it misreads this.

  std::size_t polling = 0;
  std::size_t sleeping = 0;  ///< Also those that have been woken, and have not yet looked.
  std::size_t reading = 0;   ///< They hold an I/O loop.
  std::size_t called = 0;    ///< Readers that are on their way, each for one inbox.
};

}  // namespace rpcenv
