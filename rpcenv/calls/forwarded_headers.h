// Which headers of a request pass to the calls that are made for it. Names match in any letter case.
#pragma once

#include <rpcenv/headers.h>

#include "rpcenv/calls/request_context.h"

namespace rpcenv::detail {

/// Null if there is no `traceparent`. The names in the result are in lower case.
Trace trace_in(const Headers& headers);

/// Adds those of `outer` that `headers` lacks, apart from credentials and the trace.
void inherit_headers(const Headers& outer, Headers& headers);

/// Adds `trace`, unless `headers` has its own. It is cut, or left out, if the headers would pass their limit.
void add_trace(const Headers& trace, Headers& headers);

/// Drops whole members from the end of `tracestate`, as W3C Trace Context allows, until the headers are within their
/// limit.
void cut_trace_state(Headers& headers);

}  // namespace rpcenv::detail
