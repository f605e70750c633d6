#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "dispatcher/runtime/clock.h"
#include "transport/network.h"

namespace rpcenv {

class IoContext;
using IoContextPtr = std::shared_ptr<IoContext>;

/// The `io_context`s that read and write sockets, each with its own I/O thread.
class IoThreads {
 public:
  /// Throws `io_error` if the system refuses a thread or a descriptor.
  IoThreads(const char* name, std::size_t count, Duration poll);
  IoThreads(const IoThreads&) = delete;
  IoThreads& operator=(const IoThreads&) = delete;
  ~IoThreads() { join(); }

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

/// An alarm that rings on the thread of `io`, and must outlive that thread's work.
std::unique_ptr<Alarm> make_alarm_on(const IoContextPtr& io, std::function<void()> ring);

}  // namespace rpcenv
