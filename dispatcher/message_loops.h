#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "dispatcher/message_loop.h"

namespace rpcenv {

/// Owns all the message loops of one env. Any thread may call it.
class MessageLoops {
 public:
  /// Throws `io_error` if the system refuses a thread, as `start_dedicated` does.
  MessageLoops(std::shared_ptr<Runtime> runtime, std::size_t shared_threads, Duration poll);
  MessageLoops(const MessageLoops&) = delete;
  MessageLoops& operator=(const MessageLoops&) = delete;
  ~MessageLoops() { stop(); }

  /// For every endpoint that is not isolated, and for callbacks that belong to no endpoint.
  const std::shared_ptr<MessageLoop>& shared() const { return shared_; }
  /// One thread for the library's own quick work, which no user's handler can hold up.
  const std::shared_ptr<MessageLoop>& internal() const { return internal_; }
  /// For one inbox.
  std::shared_ptr<MessageLoop> start_dedicated(const std::string& name, std::size_t threads);

  /// Whether the caller is a worker of one of them.
  bool owns_this_thread() const;
  /// See `MessageLoop`. The internal loop goes on.
  void discard_messages();
  /// Stops and joins them all. Not from one of their threads.
  void stop();

  /// How long a thread of this env polls before it sleeps.
  Duration poll_time() const { return poll_; }

 private:
  const std::shared_ptr<Runtime> runtime_;
  const Duration poll_;
  const std::shared_ptr<MessageLoop> shared_;
  const std::shared_ptr<MessageLoop> internal_;
  mutable std::mutex mutex_;
  std::list<std::shared_ptr<MessageLoop>> dedicated_;
};

}  // namespace rpcenv
