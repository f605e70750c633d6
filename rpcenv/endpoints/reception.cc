#include "rpcenv/endpoints/reception.h"

#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/forwarded_headers.h"
#include "serialization/frames/header_codec.h"

namespace rpcenv::detail {

Reception::Reception(Caller& caller, const Arrival& request, std::string_view handler, Duration queue_time)
    : interception(caller) {
  using Kind = InterceptedCall::Kind;
  InterceptedCall call;
  if (request.headers) call.headers = decode_headers(*request.headers);
  if (!caller.conf().interceptors.empty()) {
    call.is_incoming = true;
    call.kind = request.opens_stream ? Kind::stream : request.call == 0 ? Kind::send : Kind::ask;
    call.endpoint = request.receipt.lane();
    call.handler = handler;
    call.message = AnyMessage(request.body);
    call.sender = request.receipt.link().peer();
    refusal = interception.begin(call, queue_time);
  }
  headers = std::move(call.headers);
  trace = trace_in(headers);
}

}  // namespace rpcenv::detail
