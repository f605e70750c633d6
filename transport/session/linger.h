#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "dispatcher/runtime/clock.h"

namespace rpcenv {

/// How long a socket stays open after its last write. Closing with bytes unread would reset the connection, and the
/// peer might lose what was flushed. For one thread.
class Linger {
 public:
  /// How often to ask `is_over`.
  static constexpr std::chrono::milliseconds check{50};

  struct Socket {
    bool session_has_ended;
    bool is_half_closed;
    std::uint64_t bytes_written;
    std::uint64_t bytes_delivered;
  };

  bool is_over(TimePoint time, const Socket& socket) {
    if (std::exchange(delivered_, socket.bytes_delivered) < socket.bytes_delivered) until_ = never;
    if (socket.session_has_ended) until_ = std::min(until_, time + while_it_takes_nothing);
    if (socket.is_half_closed && socket.bytes_delivered == socket.bytes_written)
      until_ = std::min(until_, time + once_delivered);
    return time >= until_;
  }

 private:
  // How long to wait for the peer to close.
  static constexpr std::chrono::milliseconds once_delivered{200};
  static constexpr std::chrono::seconds while_it_takes_nothing{2};

  TimePoint until_ = never;
  std::uint64_t delivered_ = 0;
};

}  // namespace rpcenv
