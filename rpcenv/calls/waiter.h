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
/// The blocked thread takes the I/O loop that will read the reply, unless another blocked thread has it.
class Waiter final : public Completion {
 public:
  /// Just before the operation begins, on the thread that will wait. `io_loop` may be null.
  Waiter(Runtime& runtime, std::shared_ptr<IoLoop> io_loop);

  /// Once. It polls for at most `poll` before it sleeps.
  void wait(Duration poll, const WaitReason& reason);
  void invoke(std::exception_ptr error, Operation& operation) override;

 private:
  const std::shared_ptr<IoLoop> io_loop_;
  const bool owns_io_loop_;
  const TimePoint began_ = owns_io_loop_ ? real_now() : TimePoint();
  std::optional<IoScope> while_owned_;  // Starting the call may run a deleter, which must not block.
  std::mutex mutex_;
  Condition completed_;
  std::atomic<bool> is_complete_ = false;
};

}  // namespace rpcenv::detail
