#pragma once

#include <atomic>
#include <cstddef>
#include <string>
#include <vector>

#include <rpcenv/rpcenv.h>

#include "driver/spool.h"
#include "os/console.h"
#include "os/exit_waiter.h"

namespace program {

/// What one attempt at a task has written.
struct Output {
  struct Piece {
    int descriptor;
    Spool::Extent extent;
  };
  std::vector<Piece> pieces;
};

/// Prints in the order that it is told to, on a thread of its own: a reader of our output may be slow, and tasks go on.
class Printer final : public rpcenv::IsolatedThreadSafeRpcEndpoint {
 public:
  Printer(rpcenv::RpcEnv& env, Spool& spool, Console& console, ExitWaiter& exit_waiter)
      : IsolatedThreadSafeRpcEndpoint(env), spool_(spool), console_(console), exit_waiter_(exit_waiter) {
    set_slow_handler_time({});
  }

  /// Any thread may call these. `complaint` follows the output, unless it is empty.
  void print(Output output, std::string complaint);
  /// Decides how the program exits, once all is printed.
  void finish(int status, std::string summary);
  /// Prints no more.
  void abandon() { is_abandoned_ = true; }

  void on_error(const std::exception_ptr& error) override;

 private:
  Spool& spool_;
  Console& console_;
  ExitWaiter& exit_waiter_;
  std::atomic<bool> is_abandoned_ = false;
};

}  // namespace program
