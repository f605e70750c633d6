#include "tests/support/proxy.h"

#include <sys/socket.h>

#include <system_error>
#include <utility>

namespace test {

Proxy::Proxy(int server_port) : server_port_(server_port) {
  port_.listen();
  acceptor_ = std::jthread([this] { accept_all(); });
}

Proxy::~Proxy() {
  port_.close();
  acceptor_.join();
  change([this] { rules_ = {}; });
  cut();
  relays_.clear();
}

template <typename Change>
void Proxy::change(Change apply) {
  const std::lock_guard lock(mutex_);
  apply();
  changed_.notify_all();
}

void Proxy::stall(Direction direction, bool is_stalled) {
  change([&] { rules_[direction].is_stalled = is_stalled; });
}

void Proxy::throttle(Direction direction, std::chrono::microseconds pause) {
  change([&] { rules_[direction].pause = pause; });
}

void Proxy::cut_after(Direction direction, std::size_t bytes) {
  change([&] { rules_[direction].until_cut = bytes; });
}

void Proxy::spoil_next(Direction direction) {
  change([&] { rules_[direction].spoils = true; });
}

void Proxy::cut(bool tell_server) {
  change([&] {
    for (Pair& pair : pairs_) {
      pair.hides_end = !tell_server;
      pair.client.shut(SHUT_RDWR);
      if (tell_server) pair.server.shut(SHUT_RDWR);
    }
  });
}

void Proxy::record() {
  change([this] { recorded_.emplace(); });
}

std::string Proxy::recorded(Direction direction) const {
  const std::lock_guard lock(mutex_);
  return recorded_.value().at(direction);
}

void Proxy::accept_all() {
  for (;;) {
    try {
      Pair pair{port_.accept(), Socket(server_port_)};
      const std::lock_guard lock(mutex_);
      Pair& kept = pairs_.emplace_back(std::move(pair));
      for (const Direction direction : {to_server, to_client})
        relays_.emplace_back([this, &kept, direction] { relay(kept, direction); });
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::connection_refused) return;
    }
  }
}

void Proxy::relay(Pair& pair, Direction direction) {
  const Socket& from = direction == to_server ? pair.client : pair.server;
  const Socket& to = direction == to_server ? pair.server : pair.client;
  for (bool is_open = true; is_open;) {
    std::string bytes = from.read_some(std::size_t{16} << 10U);
    std::unique_lock lock(mutex_);
    Rule& rule = rules_[direction];
    changed_.wait(lock, [&] { return !rule.is_stalled; });
    if (pair.hides_end) return;
    if (bytes.empty()) return to.shut(SHUT_WR);
    if (std::exchange(rule.spoils, false)) bytes.back() ^= 1;
    if (recorded_) recorded_->at(direction) += bytes;
    if (rule.until_cut && *rule.until_cut < bytes.size()) {
      bytes.resize(*std::exchange(rule.until_cut, std::nullopt));
      is_open = false;
    }
    if (rule.until_cut) *rule.until_cut -= bytes.size();
    const auto pause = rule.pause;
    lock.unlock();
    is_open = to.write(bytes) && is_open;
    std::this_thread::sleep_for(pause);
  }
  from.shut(SHUT_RDWR);
  to.shut(SHUT_RDWR);
}

}  // namespace test
