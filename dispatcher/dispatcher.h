#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "dispatcher/inbox.h"
#include "dispatcher/message_loop.h"
#include "serialization/text.h"

namespace rpcenv {

/// Finds the inbox of a name, and owns the loops that run the inboxes. Any thread may call it.
class Dispatcher {
 public:
  struct Options {
    std::size_t shared_threads = 2;
    Duration poll = {};
  };

  struct Registration {
    std::shared_ptr<Inbox> inbox;
    std::shared_ptr<Recipient> recipient;
  };

  explicit Dispatcher(const Options& options);
  ~Dispatcher() { stop(); }

  /// A loop that lasts until it is retired, or until `stop`.
  std::shared_ptr<MessageLoop> start_loop(const std::string& name, std::size_t threads);
  /// Ends a loop's threads after their last message. It may be called from that message.
  void retire(const std::shared_ptr<MessageLoop>& loop);
  /// Whether the caller is a worker of one of its loops.
  bool owns_this_thread() const;

  /// Starts the inbox on `loop`. The name must be free.
  void register_endpoint(const std::string& name, const Registration& registration, std::shared_ptr<MessageLoop> loop,
                         std::unique_ptr<InboxMessage> on_start);
  /// Frees the name. Its inbox goes on.
  void unregister(const std::string& name);

  /// Null for a name that is not registered.
  std::shared_ptr<Inbox> find(std::string_view name) const;
  std::shared_ptr<Recipient> find_recipient(std::string_view name) const;
  std::vector<Registration> registrations() const;

  const std::shared_ptr<SharedMessageLoop>& shared_loop() const { return shared_loop_; }

  /// Stops and joins every loop. Not from one of their threads.
  void stop();

 private:
  const Duration poll_;
  const std::shared_ptr<SharedMessageLoop> shared_loop_;

  mutable std::shared_mutex names_mutex_;
  std::unordered_map<std::string, Registration, TextHash, std::equal_to<>> names_;

  mutable std::mutex loops_mutex_;
  std::list<std::shared_ptr<MessageLoop>> dedicated_loops_;
  std::list<std::shared_ptr<MessageLoop>> retired_loops_;  // A loop cannot join itself.
};

}  // namespace rpcenv
