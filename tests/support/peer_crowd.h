#pragma once

#include <chrono>
#include <vector>

#include "tests/support/wire.h"

namespace test {

/// Raises this process's limit on descriptors as far as it may.
void allow_many_descriptors();

/// Many light peers of one env, played by one thread.
struct PeerCrowd {
  /// Waits for the port to listen. Each peer says Hello and Join, and reads the first bytes of the answer.
  PeerCrowd(int port, std::size_t count);

  /// Each peer pings once in `interval` and drops what it has been sent. They take even turns.
  void ping_for(std::chrono::seconds time, std::chrono::seconds interval) const;

  std::vector<Socket> sockets;
};

}  // namespace test
