#include <rpcenv/ask_options.h>

#include "rpcenv/calls/call_extras.h"
#include "rpcenv/calls/forwarded_headers.h"
#include "rpcenv/endpoints/incoming_call.h"

namespace rpcenv {

using detail::CallExtras;

AskOptions AskOptions::header(std::string_view name, std::string_view value) const {
  return CallExtras::changed(*this, [&](CallExtras& extras) { extras.headers[std::string(name)] = value; });
}

AskOptions AskOptions::headers(const Headers& headers) const {
  return CallExtras::changed(*this, [&](CallExtras& extras) {
    for (const auto& [name, value] : headers) extras.headers[name] = value;
  });
}

AskOptions AskOptions::within(const AnyCallContext& call) const {
  detail::IncomingCall& outer = detail::IncomingCall::of(call);
  return CallExtras::changed(*this, [&](CallExtras& extras) {
    detail::inherit_headers(outer.headers(), extras.headers);
    if (!extras.trace) extras.trace = detail::trace_in(outer.headers());
    extras.deadline = std::min(extras.deadline, outer.deadline());
    extras.cancellations.push_back(outer.cancellation());
  });
}

const Headers& AskOptions::headers() const noexcept { return extras_ ? extras_->headers : detail::no_headers(); }

}  // namespace rpcenv
