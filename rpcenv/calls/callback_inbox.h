#pragma once

#include <memory>

#include <rpcenv/detail/task.h>

#include "dispatcher/inbox.h"
#include "rpcenv/stats/warnings.h"

namespace rpcenv::detail {

/// An inbox for callbacks that belong to no endpoint. What they throw is logged. Any thread may call it.
class CallbackInbox {
 public:
  CallbackInbox(Inbox::Concurrency concurrency, std::shared_ptr<MessageLoop> loop, Warnings& warnings);

  Inbox& inbox() { return *inbox_; }
  /// Destroys `work` if the inbox is closed.
  void post(Task work);
  /// It takes nothing more.
  void begin_close() { inbox_->close(); }
  /// The same, and blocks until all that was posted has run.
  void close();

 private:
  class Nobody;

  const std::shared_ptr<Nobody> nobody_;
  const std::shared_ptr<Inbox> inbox_;
};

}  // namespace rpcenv::detail
