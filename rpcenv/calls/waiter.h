#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>

#include <rpcenv/detail/completion.h>

#include "dispatcher/runtime/io_loop.h"
#include "dispatcher/runtime/runtime.h"
#include "transport/network.h"

namespace rpcenv::detail {

/// The completion of a blocking call, with no inbox in between.
///
/// If the I/O loop that will read the reply has no owner, the blocked thread takes it. A thread that makes calls in
/// quick succession is also handed the loop, and leaves it free for its next call.
class Waiter final : public Completion {
 public:
  /// Just before the operation begins, on the thread that will wait. `io_loop` may be null.
  Waiter(Runtime& runtime, std::shared_ptr<IoLoop> io_loop);

  /// Once. It polls for at most `poll` before it sleeps.
  void wait(Duration poll, const WaitReason& reason);
  void invoke(std::exception_ptr error, Operation& operation) override;

 private:
  const std::shared_ptr<IoLoop> io_loop_;
  const bool calls_often_;
  const bool owns_io_loop_;
  std::optional<IoScope> while_owned_;  // Starting the call may run a deleter, which must not block.
  std::mutex mutex_;
  Condition completed_;
  std::atomic<bool> is_complete_ = false;
};

}  // namespace rpcenv::detail
