// Calls through a ref that has several addresses.
#pragma once

#include <memory>

#include "rpcenv/calls/call.h"

namespace rpcenv::detail {

/// A call for `request`, which fails over if its ref has several addresses.
std::shared_ptr<Call> make_call(Request&& request);

/// Where a one-way message through such a ref goes. Its failure is not reported back. So if the present target is not
/// connected, a look-up starts that may move the ref for later messages.
std::shared_ptr<const RefState> target_for_send(const RefState& ref);

}  // namespace rpcenv::detail
