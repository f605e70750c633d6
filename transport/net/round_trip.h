// A file of its own, since the kernel's TCP header clashes with the one that Asio includes.
#pragma once

#include "dispatcher/runtime/clock.h"

namespace rpcenv {

/// TCP's recent minimum round trip on `socket`, or zero. Its average would include delayed acknowledgements.
Duration round_trip_of(int socket);

}  // namespace rpcenv
