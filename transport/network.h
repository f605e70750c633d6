#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include <rpcenv/rpc_address.h>

#include "dispatcher/runtime/clock.h"

namespace rpcenv {

class PeerTable;

/// Marks the calling thread as an I/O thread while it lives. That is any thread that runs the events of sockets and
/// alarms. Nothing may block on one.
class IoScope {
 public:
  IoScope() = default;
  IoScope(const IoScope&) = delete;
  IoScope& operator=(const IoScope&) = delete;
  ~IoScope() { is_entered_ = was_entered_; }

  /// Whether the caller is an I/O thread of any env.
  static bool is_entered() { return is_entered_; }

 private:
  static inline constinit thread_local bool is_entered_ = false;

  const bool was_entered_ = std::exchange(is_entered_, true);
};

/// A timer whose callback runs on an I/O thread. Any thread may set it.
class Alarm {
 public:
  virtual ~Alarm() = default;

  /// Does nothing if it is set for earlier. It is unset when it fires.
  virtual void wake_at(TimePoint time) = 0;
  /// Stops it permanently.
  virtual void stop() = 0;
};

/// One env's sockets, I/O threads and alarms: the system's, or those of a simulation. It has bound its port when it is
/// made. Any thread may call it, and no call comes back into the peer table at once, except from `stop`.
class Network {
 public:
  /// Is told of trouble that no caller hears of.
  using Warn = std::function<void(const std::string&)>;

  virtual ~Network() = default;

  /// 0 if it does not listen.
  virtual std::uint16_t port() const = 0;
  /// From now on it attaches each connection, accepted or dialled, to `table`.
  virtual void start(PeerTable& table) = 0;
  /// Ends in `PeerTable::attach` or `PeerTable::on_dial_failed`.
  virtual void dial(const RpcAddress& address) = 0;
  /// An alarm must be stopped before the network is, and destroyed after that.
  virtual std::unique_ptr<Alarm> make_alarm(std::function<void()> ring) = 0;

  virtual void stop_listening() = 0;
  /// After `PeerTable::abort`: gives up every dial, and returns once every socket has closed. Not from an I/O thread.
  virtual void stop() = 0;
};

}  // namespace rpcenv
