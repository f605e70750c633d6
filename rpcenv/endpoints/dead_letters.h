#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string_view>

#include <rpcenv/dead_letter.h>

#include "rpcenv/calls/callback_inbox.h"
#include "rpcenv/calls/env_state.h"
#include "rpcenv/stats/counters.h"
#include "transport/context.h"

namespace rpcenv::detail {

/// Counts the one-way messages that an env drops, and passes them to its callback or else logs them. Those of a
/// shutdown, and those past the rate limit, are logged together at the end. Any thread may call it.
class DeadLetters {
 public:
  using Callback = std::function<void(const DeadLetter&)>;

  DeadLetters(const EnvState& state, std::shared_ptr<MessageLoop> loop, Warnings& warnings)
      : state_(state), warnings_(warnings), inbox_(Inbox::Concurrency::serial, std::move(loop), warnings) {}

  void set_callback(Callback callback);
  /// `credit` and `charge` are kept until the callback runs, so that a slow callback slows the sender.
  void add(std::string_view endpoint, BodyPtr message, const BodyPtr& headers, const RpcError& reason,
           SpentCredit credit = {}, Reservation charge = {});
  /// Makes a dead letter of a one-way message that has arrived, or fails an ask.
  void refuse(Arrival request, const RpcError& why);
  const ErrorCounts& counts() const { return counts_; }
  /// Blocks until the callback has seen all letters so far, and logs how many were never reported. Later letters are
  /// only counted.
  void close();

 private:
  const EnvState& state_;
  Warnings& warnings_;
  CallbackInbox inbox_;
  ErrorCounts counts_;
  std::mutex mutex_;
  std::shared_ptr<const Callback> callback_;
  std::uint64_t untold_ = 0;
  std::string first_untold_;
};

}  // namespace rpcenv::detail
