#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

namespace rpcenv {

/// Counts the idle workers of a loop, and chooses which of them takes an inbox. It has no thread or lock, so that a
/// test can try every order of steps. The loop changes the counts under its lock.
struct IdleWorkers {
  enum class Taker : std::uint8_t {
    this_reader,   ///< The calling thread, which owns an I/O loop.
    other_reader,  ///< Another worker that owns an I/O loop. It must be interrupted.
    poller,
    sleeper,  ///< It must be woken.
    nobody,   ///< The inbox waits until a turn ends.
  };

  /// How many of the `queued` inboxes are not assigned to a reader. Any worker may take one of those.
  std::size_t unclaimed(std::size_t queued) const { return queued > called ? queued - called : 0; }

  /// Chooses for the newest inbox. A reader takes what it has read itself.
  Taker choose(std::size_t queued, bool is_reader) {
    const bool has_other = unclaimed(queued) <= polling + sleeping;
    if (has_other && !is_reader) return unclaimed(queued) <= polling ? Taker::poller : Taker::sleeper;
    if (reading == 0) return Taker::nobody;
    --reading;
    ++called;
    return is_reader ? Taker::this_reader : Taker::other_reader;
  }

  auto operator<=>(const IdleWorkers&) const = default;  // NOLINT(modernize-use-nullptr): it misreads this.

  std::size_t polling = 0;
  std::size_t sleeping = 0;  ///< Includes workers that were woken and have not run yet.
  std::size_t reading = 0;   ///< Workers that own an I/O loop.
  std::size_t called = 0;    ///< Readers that have been assigned an inbox.
};

}  // namespace rpcenv
