#include <rpcenv/ask_options.h>

#include "rpcenv/endpoints/incoming_call.h"

namespace rpcenv {

using detail::CallContext;

AskOptions AskOptions::header(std::string_view name, std::string_view value) const {
  return CallContext::changed(*this, [&](CallContext& context) { context.headers[std::string(name)] = value; });
}

AskOptions AskOptions::headers(const Headers& headers) const {
  return CallContext::changed(*this, [&](CallContext& context) {
    for (const auto& [name, value] : headers) context.headers[name] = value;
  });
}

AskOptions AskOptions::within(const AnyCallContext& call) const {
  detail::IncomingCall& outer = detail::IncomingCall::of(call);
  return CallContext::changed(*this, [&](CallContext& context) {
    context.inherit(outer.headers());
    context.deadline = std::min(context.deadline, outer.deadline());
    context.outer_calls.push_back(outer.cancellation());
  });
}

const Headers& AskOptions::headers() const noexcept { return context_ ? context_->headers : detail::no_headers(); }

}  // namespace rpcenv
