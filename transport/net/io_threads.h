#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "serialization/base/clock.h"

namespace boost::asio {
class io_context;
}

namespace rpcenv {

using IoContextPtr = std::shared_ptr<boost::asio::io_context>;

/// The threads that read and write sockets, each with an `io_context` of its own.
class IoThreads {
 public:
  /// Throws `io_error` if the system refuses a thread or a descriptor.
  IoThreads(const char* name, std::size_t count, Duration poll);
  IoThreads(const IoThreads&) = delete;
  IoThreads& operator=(const IoThreads&) = delete;
  ~IoThreads() { join(); }

  /// Whether the caller is an I/O thread of any env.
  static bool is_current();

  /// Where the listener and the timers run.
  const IoContextPtr& first() const { return contexts_.front(); }
  /// Each in turn.
  const IoContextPtr& next() { return contexts_[turn_++ % contexts_.size()]; }

  /// Waits until their work has run out, so close every socket and timer first.
  void join();

 private:
  std::vector<IoContextPtr> contexts_;
  std::vector<std::thread> threads_;
  std::atomic<std::size_t> turn_ = 0;
};

/// A timer on an I/O thread that any thread may set. It must outlive that thread's work.
class Alarm {
 public:
  Alarm(const IoContextPtr& io, std::function<void()> ring);
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;
  ~Alarm();

  /// Does nothing if it is set for earlier. A ring unsets it.
  void wake_at(TimePoint time);
  void stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rpcenv
