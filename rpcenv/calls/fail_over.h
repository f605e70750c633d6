// Calls through a ref that has several addresses.
#pragma once

#include <memory>

#include "rpcenv/calls/call_request.h"
#include "rpcenv/calls/ref_state.h"

namespace rpcenv::detail {

/// A call through `ref`, which fails over if that has several addresses.
CallRequest request_through(const std::shared_ptr<const RefState>& ref, CallKind kind, BodyPtr body,
                            std::uint64_t reply_type, const AskOptions& options);
/// The look-up that gives `targets` their first present one.
CallRequest look_up_among(std::shared_ptr<Targets> targets, const AskOptions& options);
/// Where a one-way message through such a ref goes. Nothing tells of its failure, so if the present target is not
/// connected, a look-up starts that may move the ref for later ones.
std::shared_ptr<const RefState> target_for_send(const RefState& ref);

}  // namespace rpcenv::detail
