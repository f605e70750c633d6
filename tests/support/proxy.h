#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "tests/support/sockets.h"

namespace test {

/// A TCP relay on loopback that can stall, throttle, cut, spoil and record each direction.
class Proxy {
 public:
  enum Direction : std::uint8_t { to_server, to_client };

  explicit Proxy(int server_port);
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy();

  rpcenv::RpcAddress address() const { return port_.address(); }

  /// For connections from now on.
  void point_to(int server_port) { server_port_ = server_port; }
  void stall(Direction direction, bool is_stalled = true);
  /// Pauses after each read of up to 16 KiB.
  void throttle(Direction direction, std::chrono::microseconds pause);
  /// Once: breaks the connection when this many more bytes have passed.
  void cut_after(Direction direction, std::size_t bytes);
  /// Once: changes the last byte of the next read.
  void spoil_next(Direction direction);
  /// Breaks the present connections. The server need not be told.
  void cut(bool tell_server = true);
  void record();
  std::string recorded(Direction direction) const;
  std::string recorded() const { return recorded(to_server) + recorded(to_client); }

 private:
  struct Rule {
    bool is_stalled = false;
    bool spoils = false;
    std::chrono::microseconds pause{};
    std::optional<std::size_t> until_cut;
  };
  struct Pair {
    Socket client;
    Socket server;
    bool hides_end = false;
  };

  template <typename Change>
  void change(Change apply);
  void accept_all();
  void relay(Pair& pair, Direction direction);

  std::atomic<int> server_port_;
  Port port_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::array<Rule, 2> rules_;
  std::optional<std::array<std::string, 2>> recorded_;
  std::list<Pair> pairs_;
  std::list<std::jthread> relays_;
  std::jthread acceptor_;
};

}  // namespace test
