#include "tests/support/peer_crowd.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include <array>

#include "tests/support/waiting.h"

namespace test {

namespace frames = rpcenv::frames;

void allow_many_descriptors() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

PeerCrowd::PeerCrowd(int port, std::size_t count) {
  allow_many_descriptors();
  const auto connects = [&] {
    try {
      sockets.emplace_back(port);
      return true;
    } catch (const std::exception&) {
      return false;
    }
  };
  while (sockets.size() < count) {
    if (!eventually(connects)) throw std::runtime_error("cannot connect");
    sockets.back().write(std::string(rpcenv::wire_magic) + bytes_of({mock_hello(sockets.size())}) +
                         bytes_of({frames::Join{false, 1}}));
    sockets.back().read_some();
  }
}

void PeerCrowd::ping_for(std::chrono::seconds time, std::chrono::seconds interval) const {
  const std::string ping = bytes_of({frames::Ping{}});
  std::array<char, 4096> dropped{};
  auto due = std::chrono::steady_clock::now();
  for (const auto end = due + time; due < end;) {
    for (const Socket& socket : sockets) {
      std::this_thread::sleep_until(due += std::chrono::nanoseconds(interval) / sockets.size());
      ::recv(socket.descriptor(), dropped.data(), dropped.size(), MSG_DONTWAIT);
      socket.write(ping);
    }
  }
}

}  // namespace test
