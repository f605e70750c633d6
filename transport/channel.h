#pragma once

#include "transport/link.h"

namespace rpcenv {

/// What a session asks of its socket. Any thread may call it, and it never calls back into the peer table at once.
class Channel {
 public:
  virtual ~Channel() = default;

  /// There are bytes to write: call `Session::take` until it gives none. It is not called again before that.
  virtual void flush(Flush how) noexcept = 0;
  /// Close now, whatever is unwritten.
  virtual void abort() noexcept = 0;
  /// How many of the bytes that it has taken have reached the peer's host.
  virtual std::uint64_t bytes_delivered() = 0;
  /// Zero if it is not known.
  virtual Duration round_trip() { return {}; }
  /// See `Link`.
  virtual std::shared_ptr<IoLoop> io_loop() { return nullptr; }
};

}  // namespace rpcenv
