#pragma once

#include <memory>
#include <utility>

#include "dispatcher/inbox_message.h"
#include "rpcenv/handler_scope.h"

namespace rpcenv::detail {

enum class Alone : bool { no, yes };

/// An inbox message that calls `function` on behalf of `endpoint`, which may be null.
template <Alone alone = Alone::no, typename Function>
std::unique_ptr<InboxMessage> make_message_of(HostedEndpoint* endpoint, Function function) {
  struct WorkMessage final : InboxMessage {
    WorkMessage(HostedEndpoint* whose, Function&& given) : owner(whose), call(std::move(given)) {}

    void run(Recipient& /*recipient*/, bool more_waiting) override {
      const HandlerScope scope(owner, more_waiting);
      call();
    }
    bool runs_alone() const override { return alone == Alone::yes; }

    HostedEndpoint* owner;
    Function call;
  };
  return std::make_unique<WorkMessage>(endpoint, std::move(function));
}

}  // namespace rpcenv::detail
