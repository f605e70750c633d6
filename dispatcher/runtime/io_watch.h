#pragma once

#include <kj/io.h>

#include "dispatcher/runtime/clock.h"

namespace rpcenv {

/// Where one thread sleeps until an I/O loop has events, without owning that loop. Another thread can disarm the
/// watch, and so take the loop without waking the sleeper. Any thread may call it.
class IoWatch {
 public:
  enum class Alarm : bool { no, yes };

  /// `reactor` is the loop's epoll descriptor. The watch starts disarmed. Throws if the system refuses a descriptor.
  IoWatch(int reactor, Alarm alarm);

  /// Returns after a `wake`, an alarm or, while it is armed, an event. It may also return for no reason.
  void sleep() const noexcept;
  void wake() const noexcept;
  void set_armed(bool is_armed) const noexcept;
  /// For a watch with an alarm. It replaces the earlier time.
  void set_alarm(TimePoint time) const noexcept;

 private:
  const int reactor_;
  kj::AutoCloseFd epoll_;
  kj::AutoCloseFd waker_;
  kj::AutoCloseFd alarm_;
};

}  // namespace rpcenv
