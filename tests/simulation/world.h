// A clock and a network that a seed decides, under the real sessions and peer tables.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <random>
#include <set>
#include <stdexcept>
#include <string>

#include "serialization/base/text.h"
#include "transport/peers/peer_table.h"

namespace simulation {

using namespace rpcenv;  // NOLINT(google-build-using-namespace)
using namespace std::chrono_literals;

/// Is thrown when a promise is broken. Its text begins with the name of the check.
struct Broken : std::runtime_error {
  using runtime_error::runtime_error;
};

/// One end of a connection.
struct Socket final : Channel {
  void flush(Flush /*how*/) noexcept override { is_flushing = true; }
  void abort() noexcept override { is_aborted = true; }

  std::uint64_t bytes_delivered() override { return bytes_written; }

  std::uint64_t bytes_written = 0;
  const void* owner = nullptr;
  std::shared_ptr<Session> session;  // Null once closed.
  std::weak_ptr<Socket> other;
  WriteBatch batch;
  FrameDecoder tap;  // Reads along with what is written.
  std::string incoming;
  bool is_flushing = true;
  bool is_aborted = false;
  bool has_written_all = false;
  bool input_has_ended = false;
  bool is_deaf = false;  // Nothing more reaches it, not even the end.
  TimePoint stalled_until;
};

class World {
 public:
  explicit World(std::uint64_t seed) : random_(seed) {}

  TimePoint now() const { return now_; }
  void advance(Duration time) { now_ += time; }
  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }
  bool one_in(std::uint64_t count) { return below(count) == 0; }

  /// Callbacks run under locks, so they note a fault and `throw_if_broken` throws it.
  template <typename... Parts>
  void check(bool holds, const Parts&... parts) {
    if (!holds && fault_.empty()) (fault_.append(fmt::format("{}", parts)), ...);
  }
  void throw_if_broken() const;

  void connect(PeerTable& dialler, PeerTable& acceptor, const RpcAddress& address);
  /// Lets each socket, by chance, write, read or close. False if none had anything to do.
  bool step();
  TimePoint next_tick() const;
  /// Whether a socket has written the start of the request with this type.
  bool has_carried(std::uint64_t type) const { return carried_.contains(type); }

  /// The faults.
  void cut_one();
  void stall_one(Duration time);
  void close_all_of(const PeerTable& table, bool silently);

 private:
  bool step(Socket& socket);
  bool write(Socket& socket);
  void note_requests(Socket& socket, ByteView written);
  void read(Socket& socket);
  void close(Socket& socket);
  Socket* any_socket();

  std::mt19937_64 random_;
  TimePoint now_ = TimePoint() + 1h;
  std::list<std::shared_ptr<Socket>> sockets_;
  std::string fault_;
  std::set<std::uint64_t> carried_;
};

}  // namespace simulation
