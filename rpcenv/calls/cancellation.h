#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "serialization/base/mutex.h"

namespace rpcenv::detail {

/// Tells those who work for an incoming call when nobody waits for it any more. Any thread may call it.
class Cancellation {
 public:
  /// It runs with no lock held, but on any thread, so it is no code of a user's.
  using Listener = std::function<void()>;

  /// Calls `listener` at once if it has fired. Returns what `remove` takes.
  std::uint64_t add(Listener listener);
  void remove(std::uint64_t number);

  /// Whichever of these two comes first counts. After `dismiss` no listener is called.
  void fire() { end(State::fired); }
  void dismiss() { end(State::dismissed); }
  bool has_fired() const;

 private:
  enum class State : std::uint8_t { open, fired, dismissed };

  void end(State state);

  mutable Mutex mutex_;
  State state_ = State::open;
  std::uint64_t last_number_ = 0;
  std::map<std::uint64_t, Listener> listeners_;
};

}  // namespace rpcenv::detail
