#pragma once

#include <deque>

#include <rpcenv/endpoint_status.h>

#include "rpcenv/workers/place.h"

namespace rpcenv::detail {

/// What the driver's statistics show of a group. The places in trouble come first.
EndpointStatus status_of(const std::deque<Place>& places);

}  // namespace rpcenv::detail
