#pragma once

#include <memory>
#include <utility>

#include "dispatcher/inbox_message.h"
#include "rpcenv/calls/call_owner.h"
#include "rpcenv/calls/handler_scope.h"

namespace rpcenv::detail {

/// An inbox message that calls `function` on behalf of `endpoint`, which may be null. Statistics call it `what`.
/// It keeps its place among the messages of `sender`.
template <typename Function>
std::unique_ptr<InboxMessage> make_work_message(CallOwner* endpoint, Function&& function, const char* what = "callback",
                                                PeerId sender = {}) {
  struct WorkMessage final : InboxMessage {
    WorkMessage(CallOwner* whose, Function&& given, const char* called, PeerId from)
        : owner(whose), name(called), peer(from), call(std::forward<Function>(given)) {}

    void run(bool more_waiting) override {
      const HandlerScope scope(owner, more_waiting);
      if (owner == nullptr) return call();
      const EndpointMeter::Activity activity(owner->meter(), name);
      call();
    }

    std::uint64_t sender() const override { return static_cast<std::uint64_t>(peer); }

    CallOwner* owner;
    const char* name;
    PeerId peer;
    std::decay_t<Function> call;
  };
  return std::make_unique<WorkMessage>(endpoint, std::forward<Function>(function), what, sender);
}

}  // namespace rpcenv::detail
